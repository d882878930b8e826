"""The one exception that commands report as a message, without a traceback."""


class ProjectError(Exception):
    """Something the user can mend. The message names the file or argument at fault."""
