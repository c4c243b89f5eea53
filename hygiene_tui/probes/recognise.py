"""Which scratch rule, if any, a folder meets."""

import fnmatch
import os
from collections.abc import Sequence
from functools import cache

from hygiene_tui.core.paths import name_of, parent
from hygiene_tui.core.rules import CACHE_SIGNATURE, CACHE_TAG, RULES, Rule
from hygiene_tui.probes.descriptors import open_folder
from hygiene_tui.probes.system import read_text


class Recogniser:
    def __init__(self, rules: Sequence[Rule]) -> None:
        self._by_name: dict[str, list[Rule]] = {}
        for rule in rules:
            for name in rule.names:
                self._by_name.setdefault(name, []).append(rule)
        self._by_content = [rule for rule in rules if not rule.names]
        self.markers = frozenset(rule.holds for rule in rules if rule.holds)

    def rule_for(self, path: str, names: Sequence[str], markers: frozenset[str]) -> Rule | None:
        named = self._by_name.get(name_of(path), [])
        for rule in named + self._by_content if markers else named:
            if rule.holds and not _holds(rule, path, names, markers):
                continue
            if not rule.beside or _any_match(_listing(parent(path)), rule.beside):
                return rule
        return None


@cache
def recogniser(extra_rules: tuple[Rule, ...]) -> Recogniser:
    return Recogniser(RULES + extra_rules)


def _holds(rule: Rule, path: str, names: Sequence[str], markers: frozenset[str]) -> bool:
    # A folder with a manifest of its own is a project that was built in place.
    if rule.holds not in markers or _any_match(names, rule.beside):
        return False
    tag = f"{path}/{CACHE_TAG}"
    return rule.holds != CACHE_TAG or (
        not os.path.islink(tag) and read_text(tag, len(CACHE_SIGNATURE)) == CACHE_SIGNATURE.decode()
    )


def _any_match(names: Sequence[str], globs: Sequence[str]) -> bool:
    return any(fnmatch.filter(names, glob) for glob in globs)


def _listing(path: str) -> list[str]:
    try:
        fd = open_folder(path)
    except OSError:
        return []
    try:
        return os.listdir(fd)
    finally:
        os.close(fd)
