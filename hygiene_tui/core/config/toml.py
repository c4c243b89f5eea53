"""Read TOML that people wrote, strictly: each mistake becomes one line that names the key and the fix."""

import codecs
import re
import tomllib
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, TypeVar

from hygiene_tui.core.errors import UsageError

MAX_BYTES = 10**6
T = TypeVar("T")

_MOST_LEVELS, _LONGEST_WORD = 8, 1000
# Closing quotes are optional, so that an unclosed string is passed in one step.
_STRING_OR_COMMENT = re.compile(
    r""""{3}(?:[^"\\]|\\[\s\S]|"(?!""))*+"{0,5}|"(?:[^"\\\n]|\\.)*+"?"""
    r"""|'{3}(?:[^']|'(?!''))*+'{0,5}|'[^'\n]*+'?|#.*"""
)
_DEEP_KEY = re.compile(rf"(?:\.[ \t]*+[\w-]++[ \t]*+){{{_MOST_LEVELS}}}")
_LONG_WORD = re.compile(rf"\b\w{{{_LONGEST_WORD + 1}}}")


def decode(data: bytes) -> str:
    """Return the text of a file as editors save it: with a byte order mark, in UTF-16, any line ending."""
    if len(data) > MAX_BYTES:
        raise UsageError("it is over 1 MB, so it is no configuration; check the path")
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise UsageError(f"byte {error.start} is not UTF-8; save the file as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def load(data: bytes) -> dict[str, Any]:
    source = decode(data)
    _refuse_extremes(source)
    try:
        return tomllib.loads(source)
    except (ValueError, RecursionError) as error:
        fix = "retype its no-break spaces" if "\xa0" in source else 'write key = "value", with plain quotes'
        raise UsageError(f"not valid TOML: {error}; {fix}") from None


def _refuse_extremes(source: str) -> None:
    """Raise UsageError for a very deep key, very deep brackets or a very long word.

    tomllib needs memory by the square of a key's depth, and `repr` fails on deep or huge values.
    """
    bare = _STRING_OR_COMMENT.sub(lambda found: "" if found[0].startswith("#") else "s", source)
    if _DEEP_KEY.search(bare):
        raise UsageError(f"a key has over {_MOST_LEVELS} dotted parts, which no setting has; remove it")
    levels = accumulate(1 if bracket in "[{" else -1 for bracket in re.findall(r"[][{}]", bare))
    if max(levels, default=0) > _MOST_LEVELS:
        raise UsageError(
            f"brackets nest over {_MOST_LEVELS} deep, which no setting does; close or remove them"
        )
    if _LONG_WORD.search(bare):
        raise UsageError(f"a key or number is over {_LONGEST_WORD} characters long; remove it")


class TomlTable:
    """One TOML table. Every complaint names the key."""

    def __init__(self, values: object, where: str, keys: Sequence[str]) -> None:
        if not isinstance(values, dict):
            raise UsageError(f"{where} must be a table; write [{where}] with its keys below")
        self._values: dict[str, Any] = values
        self._prefix = f"{where}." if where else ""
        for key in values:
            if key not in keys:
                raise UsageError(f"unknown key {self._prefix + key[:60]!r}; {suggest(key, keys)}")

    def has(self, key: str) -> bool:
        return key in self._values

    def value(self, key: str, read: Callable[[Any], T], default: T) -> T:
        if key not in self._values:
            return default
        try:
            return read(self._values[key])
        except UsageError as error:
            raise UsageError(f"{self._prefix}{key}: {error}") from None

    def required(self, key: str, read: Callable[[Any], T]) -> T:
        found: T | None = self.value(key, read, None)
        if found is None:
            raise UsageError(f'{self._prefix}{key} is missing; add {key} = "..."')
        return found

    def table(self, key: str, keys: Sequence[str]) -> "TomlTable":
        return TomlTable(self._values.get(key, {}), self._prefix + key, keys)

    def tables(self, key: str, keys: Sequence[str]) -> list["TomlTable"]:
        found = self._values.get(key, [])
        name = self._prefix + key
        if not isinstance(found, list) or not all(isinstance(table, dict) for table in found):
            raise UsageError(f"{name} must be a list of tables; start each one with [[{name}]]")
        return [TomlTable(table, f"{name}[{number}]", keys) for number, table in enumerate(found, start=1)]

    def check_version(self) -> None:
        if self._values.get("version", 1) not in (1, "1"):
            raise UsageError("its version is not 1, the one this release reads; upgrade hygiene")


def suggest(word: str, known: Sequence[str]) -> str:
    from difflib import get_close_matches

    close = get_close_matches(word.lower()[:60], known, n=1)
    return f"did you mean {str(close[0])!r}?" if close else f"use one of: {', '.join(known)}"


def text(value: object) -> str:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise UsageError(f"{repr(value)[:40]} is not usable text; write a value in quotes")
    return value


def texts(value: object) -> tuple[str, ...]:
    return tuple(map(text, value)) if isinstance(value, list) else (text(value),)


def flag(value: object) -> bool:
    spelled = str(value).strip().lower()
    if spelled not in ("true", "false"):
        raise UsageError(f"{repr(value)[:40]} is not a switch; write true or false")
    return spelled == "true"


def choice(*known: str) -> Callable[[object], str]:
    def read(value: object) -> str:
        word = text(value).strip().lower()
        if word not in known:
            raise UsageError(f"{word[:40]!r} is not known; {suggest(word, known)}")
        return word

    return read
