"""The exceptions that commands show as a message instead of a traceback."""


class UserError(Exception):
    """Something that the user can put right. The message names the cause and the remedy."""


class Interrupted(Exception):
    """A signal asked the job to end. The run is saved, and the same command resumes it."""


def require_positive(config: object, *names: str) -> None:
    """Refuse a config in which one of the named fields is zero or less."""
    for name in names:
        if not getattr(config, name) > 0:
            raise UserError(f"{type(config).__name__}.{name} is {getattr(config, name)}; it must be above 0.")
