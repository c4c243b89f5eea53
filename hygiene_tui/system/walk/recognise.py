"""Recognise scratch: find the rule, if any, that a folder's name and contents meet."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from hygiene_tui.core.paths import name_of, name_pattern, parent
from hygiene_tui.core.rules import file_rules
from hygiene_tui.core.rules.file_rules import CACHE_SIGNATURE, RULES, TAGGED_CACHE, TAGGED_FOLDER
from hygiene_tui.core.rules.locations import SOURCE_FOLDERS
from hygiene_tui.core.tools.ecosystem import CACHE_TAG, Rule
from hygiene_tui.core.tools.table import MANIFESTS
from hygiene_tui.system.descriptors import open_folder
from hygiene_tui.system.host import read_text

_BUILD_NAME = re.compile(r"build|^out|^cmake-|debug|release|^b$|^bin$|^obj$", re.IGNORECASE)
_OF_OTHER_RULES = frozenset(("pyvenv.cfg", "CMakeCache.txt"))


class Recogniser:
    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = rules
        self._names = frozenset(name for rule in rules for name in rule.names)
        self.markers = frozenset(name for rule in rules for name in rule.holds) - {"bin", "lib"}

    def rule_for(self, path: str, names: Sequence[str], markers: frozenset[str]) -> Rule | None:
        """Return the folder's rule, if any. `markers` has those of `self.markers` that are in `names`."""
        name = name_of(path)
        if name not in self._names and self.markers.isdisjoint(markers):
            return None
        for rule in self._rules:
            if (name in rule.names or not rule.names) and _meets(rule, path, names, markers):
                if "CMakeCache.txt" in rule.holds and not _is_named_for_building(path):
                    return replace(rule, review_reason="CMake ran here, but it is not named like a build")
                return rule
        # A more specific rule has had its say about a folder with its marker.
        is_tagged = _OF_OTHER_RULES.isdisjoint(markers) and _meets(TAGGED_CACHE, path, names, markers)
        if not is_tagged:
            return None
        return TAGGED_CACHE if "cache" in name.lower() or _is_named_for_building(path) else TAGGED_FOLDER


@cache
def recogniser(extra_rules: tuple[Rule, ...]) -> Recogniser:
    return Recogniser(RULES + extra_rules)


def _meets(rule: Rule, path: str, names: Sequence[str], markers: frozenset[str]) -> bool:
    if not all(name in markers or name in names for name in rule.holds):
        return False
    if CACHE_TAG in rule.holds and not _has_valid_tag(path):
        return False
    if rule.inside and name_of(parent(path)) != rule.inside:
        return False
    if not rule.names and _is_project(path, names):
        return False
    # `cmake -B build/debug` puts it one level further down.
    project = parent(path).removesuffix("/build") if "CMakeCache.txt" in rule.holds else parent(path)
    return not rule.beside or any(
        _any_match(listing(folder), rule.beside) for folder in {parent(path), project}
    )


def _has_valid_tag(folder: str) -> bool:
    tag = f"{folder}/{CACHE_TAG}"
    return not os.path.islink(tag) and read_text(tag, len(CACHE_SIGNATURE)) == CACHE_SIGNATURE.decode()


def _is_project(path: str, names: Sequence[str]) -> bool:
    """Whether a tool left its marker among the sources, as `uv venv .` and `cd src; cmake ..` do."""
    if (
        _any_match(names, MANIFESTS)
        or os.path.lexists(f"{path}/.git/HEAD")
        or name_of(path) in SOURCE_FOLDERS
    ):
        return True
    return (
        "CMakeCache.txt" in names
        and not _is_named_for_building(path)
        and any(map(file_rules.is_source, names))
    )


def _is_named_for_building(path: str) -> bool:
    return bool(_BUILD_NAME.search(name_of(path)))


def _any_match(names: Sequence[str], globs: tuple[str, ...]) -> bool:
    return any(map(_pattern(globs).match, names))


@cache
def _pattern(globs: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile(name_pattern(globs))


def listing(path: str) -> list[str]:
    """Return the folder's names, or none when it cannot be read."""
    try:
        fd = open_folder(path)
    except OSError:
        return []
    try:
        return os.listdir(fd)
    finally:
        os.close(fd)
