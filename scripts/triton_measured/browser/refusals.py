"""What the page will not do, and how it says so."""


class Refused(BaseException):
    """Ends a run with a message for the reader. An `except Exception` of theirs lets it through."""
