"""`pacer sample`"""


def run() -> None:
    """To be written."""
