"""`pacer filter`"""


def run() -> None:
    """To be written."""
