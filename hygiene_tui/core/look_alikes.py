"""Find the siblings whose names differ only by a counter, a hash or a random suffix."""

import re
from collections.abc import Callable, Iterable, Sequence

FEWEST = 20  # names that make a group
_SAMPLE = 500  # names from which a pattern is made
_VARYING = re.compile(r"((?<![0-9A-Za-z])(?:[A-Za-z]*[0-9][0-9A-Za-z]*|[a-fA-F]{4,}(?![0-9A-Za-z])))")
_HEX = re.compile(r"[0-9a-fA-F]+").fullmatch
_WORD_AND_NUMBER = re.compile(r"([A-Za-z]+)[0-9]+").fullmatch
# What mktemp, mkdtemp and Python's tempfile append.
_RANDOM_ENDS = [re.compile(rf"(.{{3,}}?)(\w{{{length}}})(\.\w{{1,8}})?").fullmatch for length in (6, 8, 10)]
_GLOBS = {"<n>": "[0-9]*", "<hex>": "[0-9a-fA-F]*", "<random>": "*"}

Group = tuple[str, str, list[str]]  # a pattern to show, a glob that matches, and the names


def look_alikes(names: Sequence[str]) -> list[Group]:
    """Return the groups of at least FEWEST names. No name is in two."""
    if len(names) < FEWEST:
        return []
    numbered = _grouped_by(names, lambda name: _VARYING.sub("/", name))
    # Counters and hashes come first. A group of random words is dropped here: it has only those with a digit.
    groups = [_with_pattern(members) for members in numbered]
    groups = [group for group in groups if "<random>" not in group[0]]
    # Then the random endings that temp files get.
    for split in _RANDOM_ENDS:
        for members in _grouped_by(_others(names, groups), lambda name: _without_end(split(name))):  # noqa: B023
            ends = [match for name in members[:_SAMPLE] if (match := split(name))]
            if _are_random([match[2] for match in ends]):
                start, extension = ends[0][1], ends[0][3] or ""
                glob = _escaped(start) + "?" * len(ends[0][2]) + extension
                groups.append((f"{start}<random>{extension}", glob, members))
    # Any other word with a digit in it is random only if all are as long as each other.
    last = _grouped_by(
        _others(names, groups), lambda name: _VARYING.sub(lambda word: "/" * len(word[0]), name)
    )
    return groups + [_with_pattern(members) for members in last]


def _others(names: Sequence[str], groups: Sequence[Group]) -> Sequence[str]:
    taken = {name for _, _, members in groups for name in members}
    return [name for name in names if name not in taken] if taken else names


def _grouped_by(names: Iterable[str], key: Callable[[str], str]) -> list[list[str]]:
    by_key: dict[str, list[str]] = {}
    for name in names:
        by_key.setdefault(key(name), []).append(name)
    return [members for shared, members in by_key.items() if shared and len(members) >= FEWEST]


def _without_end(match: re.Match[str] | None) -> str:
    return f"{match[1]}/{match[3] or ''}" if match else ""


def _are_random(words: Sequence[str]) -> bool:
    """Whether every position varies widely, and most have a digit or a capital, as no real words do."""
    odd = [word for word in words if not (word.isalpha() and word.islower())]
    return 2 * len(odd) > len(words) and all(len(set(column)) >= 8 for column in zip(*words, strict=True))


def _with_pattern(members: list[str]) -> Group:
    sample = members[:: max(1, len(members) // _SAMPLE)]
    pattern = glob = ""
    for column in zip(*map(_VARYING.split, sample), strict=True):
        fixed, varying = _describe(set(column))
        pattern += fixed + varying
        glob += _escaped(fixed) + _GLOBS.get(varying, "")
    return pattern, glob, members


def _describe(words: set[str]) -> tuple[str, str]:
    """Return the text that the words share, and a placeholder for the rest."""
    if len(words) == 1:
        return words.pop(), ""
    if all(map(str.isdigit, words)):
        return "", "<n>"
    if all(map(_HEX, words)):
        return "", "<hex>"
    starts = {match[1] if (match := _WORD_AND_NUMBER(word)) else "" for word in words}
    return (starts.pop(), "<n>") if len(starts) == 1 and "" not in starts else ("", "<random>")


def _escaped(text: str) -> str:
    return re.sub(r"[*?\[]", r"[\g<0>]", text)
