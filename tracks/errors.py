"""The one exception that users see."""


class PacerError(Exception):
    """A fault that the user can mend. The message is one line that names the cause, shown without a traceback."""
