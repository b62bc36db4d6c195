"""`pacer train`"""


def run() -> None:
    """To be written."""
