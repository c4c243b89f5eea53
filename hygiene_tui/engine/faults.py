"""Turn any exception into one line. An unexpected one also leaves a crash report, which the line names."""

import errno
import os
import re
import sys
import time
import traceback
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from hygiene_tui import __version__
from hygiene_tui.core.errors import HygieneError, cause
from hygiene_tui.store.crashes import MOST_REPORTS, save_report
from hygiene_tui.system.places import read_places

# A full disk, a closed pipe or a lost terminal: a report would add nothing to the line.
_OUTSIDE_CAUSES = (errno.ENOSPC, errno.EDQUOT, errno.EPIPE, errno.EIO)
_MOST_FRAMES, _MOST_CAUSES, _MOST_MESSAGE, _MOST_SUMMARY = 40, 4, 1000, 120
_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASS|CREDENTIAL|AUTH", re.IGNORECASE)
_URL_LOGIN = re.compile(r"(?<=://)[^/\s@]{1,500}@")

_saved: dict[str, tuple[str, str]] = {}  # each fault's path and text: one that repeats is written once


def is_expected(error: BaseException) -> bool:
    """Whether it comes from the machine or the person, and so leaves no report."""
    return isinstance(error, HygieneError | TimeoutError) or (
        isinstance(error, OSError) and error.errno in _OUTSIDE_CAUSES
    )


def explain(error: BaseException) -> str:
    """Return the line to show. Never raises, and may be called from any thread."""
    if isinstance(error, HygieneError):
        return str(error)
    if isinstance(error, OSError) and is_expected(error):
        return f"{cause(error)}: {error.filename}" if error.filename else cause(error)
    summary = type(error).__name__
    try:
        summary = _headline(error).splitlines()[0][:_MOST_SUMMARY]
        return f"unexpected {summary}; the crash report is {_save(error)}"
    except Exception as failure:
        return f"unexpected {summary}; no crash report could be saved: {cause(failure)}"


def saved_reports() -> list[str]:
    """Return this process's crash reports. One whose folder has been removed is written again."""
    paths = []
    for name, (_, text) in list(_saved.items())[-MOST_REPORTS:]:
        with suppress(OSError):
            paths.append(_ensure_saved(name, text))
    return paths


def _save(error: BaseException) -> str:
    places = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    name = f"{zlib.crc32(ascii((type(error), places[-_MOST_FRAMES:])).encode()):08x}"
    return _ensure_saved(name, _saved[name][1] if name in _saved else "\n".join(_report(error)) + "\n")


def _ensure_saved(name: str, text: str) -> str:
    if name not in _saved or not os.path.exists(_saved[name][0]):
        _saved[name] = save_report(read_places().state, name, text), text
    return _saved[name][0]


def _report(error: BaseException) -> Iterator[str]:
    """Yield the report's lines: code locations and messages, and no variables, arguments or environment."""
    system = os.uname()
    yield f"hygiene {__version__} crash report, version 1"
    yield time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime())
    yield f"Python {sys.version.split()[0]} on {system.sysname} {system.release} {system.machine}"
    for number, link in enumerate(islice(_with_causes(error), _MOST_CAUSES + 1)):
        yield f"\n{'Caused by ' if number else ''}{_headline(link)}"
        yield "Traceback (most recent call last):"
        yield "".join(traceback.format_tb(link.__traceback__, -_MOST_FRAMES)).rstrip()


def _with_causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        if isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        else:
            error = error.__cause__ or error.__context__


def _headline(error: BaseException) -> str:
    try:
        message = _without_secrets(str(error))[:_MOST_MESSAGE]
    except Exception:
        message = ""
    name = type(error).__name__
    return f"{name}: {message}" if message else name


def _without_secrets(message: str) -> str:
    """Return the message with arguments, environment values and logins replaced by placeholders.

    Paths stay, unless their variable is named as a secret.
    """
    hidden = {word: "<argument>" for word in sys.argv[2:] if _could_be_secret(word)}
    for name, value in os.environ.items():
        if _could_be_secret(value) or (len(value) >= 4 and _SECRET_NAME.search(name)):
            hidden[value] = hidden[repr(value)[1:-1]] = f"${name}"
    for value in sorted(hidden, key=len, reverse=True):
        message = message.replace(value, hidden[value])
    return _URL_LOGIN.sub("<login>@", message)


def _could_be_secret(value: str) -> bool:
    return len(value) >= 8 and not value.startswith("/")
