"""`pacer adapt`"""


def run() -> None:
    """To be written."""
