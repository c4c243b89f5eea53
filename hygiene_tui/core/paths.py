"""String operations on absolute, normalised paths, and on globs. None of them reads the disk."""

import fnmatch
import re
from bisect import bisect_left
from collections import deque
from collections.abc import Iterable, Iterator

_GLOB_TOKEN = re.compile(r"\[!?\]?[^\]]*\]|.", re.DOTALL)


def join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder != "/" else f"/{name}"


def parent(path: str) -> str:
    return path.rpartition("/")[0] or "/"


def name_of(path: str) -> str:
    return path.rpartition("/")[2] or path


def within(path: str, folder: str) -> bool:
    """Is `path` the folder itself, or below it?"""
    return path == folder or path.startswith(folder if folder == "/" else f"{folder}/")


def overlap(first: str, second: str) -> bool:
    """Whether either path is within the other."""
    return within(first, second) or within(second, first)


def relative(path: str, folder: str) -> str:
    """The path as seen from the folder, or unchanged when it is not below it."""
    return path.removeprefix(join(folder, ""))


def inner(path: str, folder: str) -> str:
    """The path as seen from the folder; for the folder itself, its name."""
    return name_of(path) if path == folder else relative(path, folder)


def rebased(path: str, folder: str, other: str) -> str:
    """The path, which is `folder` or lies in it, as it would be under `other`."""
    return other if path == folder else join(other, relative(path, folder))


def upwards(path: str) -> Iterator[str]:
    """The path, then each folder above it."""
    while path:
        yield path
        if path == "/" or "/" not in path:
            return
        path = parent(path)


def matches_parts(path: str, pattern: str) -> bool:
    """Match a relative path name by name. A last `**` stands for everything below."""
    names, globs = path.split("/"), pattern.split("/")
    if globs[-1] == "**":
        globs[-1:] = ["*"] * max(1, len(names) - len(globs) + 1)
    return len(names) == len(globs) and all(map(fnmatch.fnmatchcase, names, globs))


def shallow_first(top: str, most: int) -> Iterator[tuple[str, int, list[str]]]:
    """Yield up to `most` folders, level by level, for a search that must stay quick.

    Each comes with its depth, and with a list in which the caller puts the folders to enter from there.
    """
    waiting = deque([(top, 0)])
    for _ in range(most):
        if not waiting:
            return
        folder, depth = waiting.popleft()
        enter: list[str] = []
        yield folder, depth, enter
        waiting += ((path, depth + 1) for path in enter)


class PathSet:
    """Finds members above or below a path without visiting them all."""

    def __init__(self, paths: Iterable[str] = ()) -> None:
        self._members = frozenset(paths)
        self._sorted = sorted(self._members)

    def above(self, path: str) -> str | None:
        """The nearest member that is the path or holds it."""
        if not self._members:
            return None
        return next((folder for folder in upwards(path) if folder in self._members), None)

    def below(self, path: str) -> list[str]:
        """The members that are the path or lie in it."""
        if not self._members:
            return []
        prefix = join(path, "")
        start = bisect_left(self._sorted, prefix)
        end = bisect_left(self._sorted, prefix[:-1] + "0")  # "0" is the character after "/"
        inside = self._sorted[start:end]
        return [path, *inside] if path in self._members and path != "/" else inside

    def touching(self, path: str) -> str | None:
        """A member that is the path, holds it or lies in it."""
        return self.above(path) or next(iter(self.below(path)), None)

    def is_outermost(self, path: str) -> bool:
        """Whether no other member holds the path."""
        return not self._members or path == "/" or "/" not in path or self.above(parent(path)) is None


def literal_prefix(glob: str) -> str:
    return re.split(r"[*?\[]", glob, maxsplit=1)[0]


def readings_of_glob(glob: str) -> list[str]:
    """Return each way to read a glob, as `app/[slug]` may also be meant as it is written."""
    return sorted({glob, glob.replace("/**/", "/"), glob.replace("[", "[[]")})


def rest_of_glob(glob: str, folder: str) -> Iterator[str]:
    """Globs for what may follow `folder` in a match. An empty one stands for all of the folder."""
    for reading in readings_of_glob(glob):
        if any(fnmatch.fnmatchcase(outer, reading) for outer in upwards(folder)):
            yield ""
            continue
        for token in _GLOB_TOKEN.finditer(reading):
            if fnmatch.fnmatchcase(join(folder, ""), reading[: token.end()]):
                # A star that has matched so far may match more.
                yield "/" + reading[token.start() if token[0] == "*" else token.end() :]


def in_any_case(glob: str) -> str:
    """The glob, made to match in either letter case."""

    def either(token: re.Match[str]) -> str:
        text, other = token[0], token[0].swapcase()
        if text == other or len(text) != len(other) or text.startswith("[!"):
            return text
        return f"[{text}{other}]" if len(text) == 1 else text[:-1] + other[1:]

    return _GLOB_TOKEN.sub(either, glob)


def protect_pattern(globs: Iterable[str], near: str) -> str:
    """One regular expression for the globs that could match in or above `near`; empty if none can."""
    choices: list[str] = []
    for glob in globs:
        prefix = literal_prefix(glob)
        if near.startswith(prefix) or prefix.startswith(join(near, "")):
            choices.extend(map(fnmatch.translate, readings_of_glob(glob)))
    return "|".join(choices)


def name_pattern(globs: Iterable[str]) -> str:
    """Return one regular expression that matches the names that any of the globs does."""
    return "|".join(map(fnmatch.translate, globs))
