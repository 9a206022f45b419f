"""The exceptions that commands show as a message instead of a traceback."""


class UserError(Exception):
    """Something that the user can put right. The message names the cause and the remedy."""


class Interrupted(Exception):
    """A signal asked the job to end. The run is saved, and the same command resumes it."""
