"""Files that do not belong in a project, judged by name, place and size. This only reads."""

import fnmatch
import os
import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

from hygiene_tui.core.paths import join, name_of, upwards
from hygiene_tui.core.tools.ecosystem import Rule
from hygiene_tui.harness.handoff.results import SWAP_FILE, Finding, Severity
from hygiene_tui.system.walk.recognise import recogniser

BIG_FILE = 10_000_000
_BY_NAME = (
    (SWAP_FILE, re.compile(r"\..+\.sw[a-p]|.+\.sw[op]|#.+#|\.#.+")),
    ("backup file", re.compile(r".+(?:\.(?:bak|orig|rej|old|backup)|~)")),
    ("temp file", re.compile(r".+\.(?:tmp|temp)|nohup\.out|core\.\d+")),
)
_LOG = re.compile(r".+\.log(?:\.\d+)?")
_SOURCES = frozenset(("src", "lib", "app", "source", "pkg", "internal", "cmd"))
_OUTPUT = frozenset(("dist", "build", "out", "target"))
# Committed files in these are someone's test input or another project's, whatever they are called.
_SAMPLES = re.compile(
    r"(?:^|/)_*(?:tests?|spec|fixtures?|test_?data|snapshots|examples?|samples?|vendor|third_party)_*/"
)
_LOG_HOMES = re.compile(r"(?:^|/)\.?(?:logs?|evidence|reports?|results?|artifacts|docs?)/")
_SCRIPT = r"\.(?:py|[cm]?[jt]s|sh|rb|pl|php|go|sql|ipynb)"
# Among the sources `debug.ts` and `temp_dir.py` are ordinary modules, so most names count only at the top.
_SCRATCH_SCRIPT = re.compile(
    rf"(?:(?:.*/)?(?:(?:scratch|untitled|throwaway|delete_?me|asdf)(?:[-_]\w+|\d*)|te?mp\d+)"
    rf"|(?:scripts/)?_?(?:tmp|temp|repro|reproduce|quick_?test|quick_?fix)(?:[-_][\w-]+|\d*)"
    rf"|(?:debug|try|foo|junk)(?:[-_][\w-]+|\d*)|test_?\d+|[\w-]+[-_](?:tmp|temp|scratch|debug)){_SCRIPT}",
    re.IGNORECASE,
)
_DELETE_OR_IGNORE = "delete it, or add it to .gitignore"
# Not every editor holds its swap file open, and a sandbox hides the editors that do.
_RECOVER = "it may hold unsaved work; close or recover it in its editor, or add it to .gitignore"


def is_ignored(name: str, globs: Sequence[str]) -> bool:
    """Return whether a glob matches the file or a folder above it."""
    return any(fnmatch.fnmatchcase(each, glob.rstrip("/")) for glob in globs for each in upwards(name))


def find_debris(
    folder: str, names: Iterable[str], untracked: Collection[str]
) -> tuple[list[Finding], list[str]]:
    """Return the debris among the files, with one finding for a whole built folder, and the other files."""
    findings: dict[str, Finding] = {}
    others = []
    is_built = cache(lambda name, tracked: _is_built(folder, name, tracked))
    for name in names:
        tracked, fault = name not in untracked, None
        if not (tracked and _SAMPLES.search(name)):
            above = reversed(list(upwards(name))[1:])
            built = next((each for each in above if is_built(each, tracked)), None)
            fault = _build_output(built, tracked) if built else _stray_file(name)
        if fault:
            earlier = findings.get(fault.key, fault)
            findings[fault.key] = replace(fault, size=earlier.size + _size(join(folder, name)))
        else:
            others.append(name)
    return list(findings.values()), others


def judge_new_file(folder: str, name: str, tracked: bool) -> Finding | None:
    """Return a finding if the file is big and untracked, or is named like a script for one use."""
    if not tracked and (size := _size(join(folder, name))) >= BIG_FILE:
        fix = "delete it, move it to the evidence, or add it to .gitignore"
        return Finding(Severity.WARNING, "big untracked file", name, fix, size=size)
    if _SCRATCH_SCRIPT.fullmatch(name) and not (tracked and _SAMPLES.search(name)):
        return Finding(Severity.WARNING, "scratch script", name, "delete it, or name it for what it does")
    return None


def scratch_rule(path: str) -> Rule | None:
    """Return the built-in scratch rule that the folder meets, if any."""
    rules = recogniser(())
    with suppress(OSError):
        names = os.listdir(path)
        return rules.rule_for(path, names, rules.markers.intersection(names))
    return None


def _is_built(top: str, folder: str, tracked: bool) -> bool:
    *above, name = folder.split("/")
    if name in ("node_modules", "__pycache__"):
        return True
    if name in _OUTPUT and _SOURCES.intersection(above) and (name == "dist" or not tracked):
        return True
    return not tracked and scratch_rule(join(top, folder)) is not None


def _build_output(folder: str, tracked: bool) -> Finding:
    fix = "it is committed; `git rm -r --cached` it, and ignore it" if tracked else _DELETE_OR_IGNORE
    return Finding(Severity.ERROR, "build output", folder, fix)


def _stray_file(path: str) -> Finding | None:
    name = name_of(path)
    for kind, pattern in _BY_NAME:
        if pattern.fullmatch(name):
            return Finding(Severity.WARNING, kind, path, _RECOVER if kind == SWAP_FILE else _DELETE_OR_IGNORE)
    if _LOG.fullmatch(name) and (path.split("/")[0] in _SOURCES or not _LOG_HOMES.search(path)):
        fix = "a log among the sources; move it to the evidence, or ignore it"
        return Finding(Severity.WARNING, "log", path, fix)
    return None


def _size(path: str) -> int:
    with suppress(OSError):
        return os.lstat(path).st_size
    return 0
