"""The errors that are shown to a person. Each message is one line: the cause, then the fix."""


class HygieneError(Exception):
    """The work could not be done."""

    status = 1


class UsageError(HygieneError):
    """A bad argument or configuration. Nothing was changed."""

    status = 2


class PurgeRunning(HygieneError):
    """Another purge, or some other program, holds a lock that a purge needs. Nothing was changed."""


def cause(error: BaseException) -> str:
    """The part of an exception that is worth showing."""
    text = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return text.splitlines()[0]


def cause_and_file(error: BaseException) -> str:
    """As `cause`, with the file that an OSError names."""
    file = getattr(error, "filename", None)
    return f"{cause(error)} ({file})" if isinstance(file, str) else cause(error)
