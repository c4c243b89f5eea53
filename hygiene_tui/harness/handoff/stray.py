"""Recognise what should not stay in a project. This only reads.

Stray files are backups, logs, build output and the like. Stray lines are conflict markers, focused
tests and debugger statements.
"""

import fnmatch
import os
import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice

from hygiene_tui.core.paths import join, name_of, upwards
from hygiene_tui.core.tools.ecosystem import Rule
from hygiene_tui.harness.handoff.results import SWAP_FILE, WRITTEN_BY_US, Finding, Severity
from hygiene_tui.system.walk.recognise import recogniser

# Stray files, judged by name, place and size.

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
_LOG_FOLDERS = re.compile(r"(?:^|/)\.?(?:logs?|evidence|reports?|results?|artifacts|docs?)/")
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
    return any(fnmatch.fnmatchcase(path, glob.rstrip("/")) for glob in globs for path in upwards(name))


def split_stray_files(
    folder: str, names: Iterable[str], untracked: Collection[str]
) -> tuple[list[Finding], list[str]]:
    """Return findings for the stray files, with one for a whole built folder, and the other files' names."""
    findings: dict[str, Finding] = {}
    others = []
    is_built = cache(lambda name, tracked: _is_built(folder, name, tracked))
    for name in names:
        tracked, finding = name not in untracked, None
        if not (tracked and _SAMPLES.search(name)):
            outermost_first = reversed(list(upwards(name))[1:])
            built = next((above for above in outermost_first if is_built(above, tracked)), None)
            finding = _build_output(built, tracked) if built else _stray_file(name)
        if finding:
            earlier = findings.get(finding.key, finding)
            findings[finding.key] = replace(finding, size=earlier.size + _size(join(folder, name)))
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
    if _LOG.fullmatch(name) and (path.split("/")[0] in _SOURCES or not _LOG_FOLDERS.search(path)):
        fix = "a log among the sources; move it to the evidence, or ignore it"
        return Finding(Severity.WARNING, "log", path, fix)
    return None


def _size(path: str) -> int:
    with suppress(OSError):
        return os.lstat(path).st_size
    return 0


# Stray lines, and docs that name a file that is gone.

_QUOTED = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
_SLASH_COMMENT = r"//[^\n]*|/\*.*?(?:\*/|\Z)"
_STATEMENT = r"(?:^|[;{})]|=>|\belse\b)[ \t]*"
# A linter's exemption says that the line is meant.
_EXEMPT = r"eslint-disable|biome-ignore|oxlint-disable|noqa|rubocop:disable|nolint|allow\(clippy::dbg"
_TESTS = r"(?i)(?:^|[/._-])(?:tests?|specs?|e2e|cy)(?:[/._-]|$)"
# Markers and debugger statements in these are a test's input, or another project's.
_NOT_OUR_CODE = re.compile(
    r"(?:^|/)_*(?:fixtures?|test_?data|snapshots|vendor|third_party)_*/|\.(?:patch|diff|snap|min\.js)$"
)
_DOC = r"(?i)\.(?:mdx?|mdc|markdown|rst|adoc)$|(?:^|/)(?:docs?/.*\.txt|readme(?:\.txt)?|\.cursorrules)$"
# What tells of the past may name what is gone.
_PAST = r"(?i)(?:^|/)\.?(?:change(?:log|s|set)|history|news|release[-_]?notes|releases|adrs?|decisions)\b"
_SAYS_IT_IS_GONE = r"(?i)\b(?:(?:was|were|been) (?:deleted|removed|renamed|moved|replaced)|formerly)\b"
_LONGEST_LINE = 500  # a longer one was written by a program
_MAX_PER_KIND = 100  # in one file


@dataclass(frozen=True, slots=True)
class _Language:
    suffixes: str
    hints: tuple[str, ...]  # a file without any of these is not searched
    not_code: str  # strings and comments
    debugger: str
    focus: str = ""


_LANGUAGES = (
    _Language(
        suffixes="js jsx mjs cjs ts tsx mts cts vue svelte astro",
        hints=("debugger", ".only", "fit(", "fdescribe("),
        not_code=rf"{_QUOTED}|`(?:\\.|[^`\\])*`|{_SLASH_COMMENT}|(?<=[(=,:] )/(?:\\.|[^/\\\n])+/"
        r"|(?<=\()/(?:\\.|[^/\\\n])+/",
        debugger=rf"{_STATEMENT}debugger[ \t]*(?:;|\}}|\r?$)",
        focus=rf"{_STATEMENT}(?:(?:it|test|describe|context|suite|specify)(?:\.\w+)*\.only(?:\.\w+)*"
        r"""[(`]|f(?:it|describe)\(["'`])""",
    ),
    _Language(
        suffixes="py",
        hints=("breakpoint(", "set_trace(", "mark.only"),
        not_code=rf'''"""(?:\\.|[^\\])*?"""|\'\'\'(?:\\.|[^\\])*?\'\'\'|{_QUOTED}|#[^\n]*''',
        debugger=r"(?:^|[;:])[ \t]*(?:breakpoint|(?:i?pdb|pudb|__import__\([^)\n]*\))\.set_trace)\(\)",
        focus=r"^[ \t]*@pytest\.mark\.only\b",
    ),
    _Language(
        suffixes="rb",
        hints=("binding.", "byebug", "debugger", "fit ", "fdescribe", "fcontext", "focus"),
        not_code=rf"{_QUOTED}|#[^\n]*|<<[~-]?(?P<end>[A-Z_]+)\b.*?(?:^[ \t]*(?P=end)\r?$|\Z)",
        debugger=r"(?:^|;)[ \t]*(?:binding\.(?:pry|irb|break)|byebug|debugger)[ \t]*(?:;|\r?$|if\b)",
        focus=r"""^[ \t]*(?:f(?:it|describe|context) ["'A-Z]"""
        r"|(?:it|describe|context)\b.*(?:, :focus|focus: true) do)",
    ),
    _Language(
        suffixes="go",
        hints=("runtime.Breakpoint(", "FIt(", "FDescribe(", "FContext("),
        not_code=rf"{_QUOTED}|`[^`]*`|{_SLASH_COMMENT}",
        debugger=r"^[ \t]*runtime\.Breakpoint\(\)",
        focus=r"(?:^|=)[ \t]*F(?:It|Describe|Context)\(",
    ),
    _Language(
        suffixes="rs",
        hints=("dbg!(",),
        not_code=rf'r(?P<hashes>#+)".*?"(?P=hashes)|\'"\'|"(?:\\.|[^"\\])*"|{_SLASH_COMMENT}',
        debugger=r"^[ \t]*dbg!\(",
    ),
    _Language(
        suffixes="php",
        hints=("xdebug_break(",),
        not_code=rf"{_QUOTED}|{_SLASH_COMMENT}",
        debugger=r"^[ \t]*xdebug_break\(\)",
    ),
)
_BY_SUFFIX = {suffix: language for language in _LANGUAGES for suffix in language.suffixes.split()}


def stray_lines(name: str, text: str, only_conflicts: bool = False) -> list[Finding]:
    """Return the stray lines in a file's text. A finding's key does not change when its line moves."""
    if "\0" in text or _NOT_OUR_CODE.search(name) or text.startswith(WRITTEN_BY_US):
        return []
    matches = list(_conflicts(name, text))
    if not only_conflicts:
        matches += _statements(name, text)
    findings, seen = [], Counter[str]()
    for severity, kind, offset in matches:
        start = text.rfind("\n", 0, offset) + 1
        line = text[start : start + _LONGEST_LINE + 1].partition("\n")[0]
        line_before = text[text.rfind("\n", 0, max(start - 1, 0)) + 1 : start]
        if len(line) > _LONGEST_LINE:
            continue
        if severity is Severity.WARNING and re.search(_EXEMPT, line_before + line):
            continue
        shown = line.strip()[:80]
        seen[shown] += 1
        fix = "resolve the conflict at" if severity is Severity.ERROR else "take out"
        number = text.count("\n", 0, offset) + 1
        findings.append(
            Finding(severity, kind, name, f"{fix} `{shown}`", number, identity=f"{shown}#{seen[shown]}")
        )
    return findings


def is_current_doc(name: str) -> bool:
    """Return whether the file is a doc that describes the project as it is now."""
    return bool(re.search(_DOC, name)) and not re.search(_PAST, name) and not _NOT_OUR_CODE.search(name)


def stale_names(doc: str, text: str, gone: Mapping[str, str], existing: Collection[str]) -> Iterator[Finding]:
    """Yield a finding where the doc first names each path of `gone`, which gives its new name, if any.

    The end of a path names it too, unless an `existing` file ends that way. A plain word names nothing.
    """
    for old, new in gone.items():
        name = posixpath.basename(old)
        if name not in text:
            continue
        pattern = rf"(?<![\w.@-])(?:[\w.@-]+/)*{re.escape(name)}(?![\w-]|\.\w)"
        for number, line in enumerate(text.split("\n"), start=1):
            if name not in line or re.search(_SAYS_IT_IS_GONE, line):
                continue
            spellings = re.findall(pattern, line)
            if any(_refers_to(spelling, old, posixpath.dirname(doc), existing) for spelling in spellings):
                fix = f"it names {old}, which " + (f"is now {new}" if new else "is gone")
                yield Finding(Severity.WARNING, "stale doc", doc, f"{fix}; update it", number, identity=old)
                break


def _refers_to(spelling: str, old: str, doc_folder: str, existing: Collection[str]) -> bool:
    beside = posixpath.normpath(posixpath.join(doc_folder, spelling))
    if not re.search("[./]", spelling) or beside in existing or spelling in existing:
        return False
    if ("/" in old and spelling == old) or beside == old:
        return True
    ending = f"/{posixpath.normpath(spelling)}"
    is_longer = "/" in old and ending.endswith(f"/{old}")  # such as a web address
    if not is_longer and not f"/{old}".endswith(ending):
        return False
    return not any(f"/{name}".endswith(ending) for name in existing)


def _conflicts(name: str, text: str) -> Iterator[tuple[Severity, str, int]]:
    """Yield each opening marker, or else each closing one, unless a page or a test quotes it."""
    marker = "<" * 7 if "<" * 7 + " " in text else ">" * 7
    if f"{marker} " not in text:
        return
    quotes: tuple[str, ...] = ()
    if name.endswith((".md", ".mdx")):
        quotes = ("```", "~~~")
    elif re.search(_TESTS, name):
        quotes = ('"""', "'''", "`")
    # Prompts for a model borrow the markers, with these two words.
    for found in islice(re.finditer(rf"^{marker} (?!SEARCH|REPLACE)\S", text, re.MULTILINE), _MAX_PER_KIND):
        if not any(text.count(quote, 0, found.start()) % 2 for quote in quotes):
            yield Severity.ERROR, "conflict marker", found.start()


def _statements(name: str, text: str) -> Iterator[tuple[Severity, str, int]]:
    language = _BY_SUFFIX.get(name.rpartition(".")[2])
    if not language or not any(hint in text for hint in language.hints):
        return
    patterns = {"debugger statement": language.debugger, "focused test": language.focus}
    patterns = {
        kind: pattern
        for kind, pattern in patterns.items()
        if pattern and re.search(pattern, text, re.MULTILINE)
    }
    if not patterns:
        return
    code = re.sub(language.not_code, _blank, text, flags=re.DOTALL | re.MULTILINE)
    for kind, pattern in patterns.items():
        for found in islice(re.finditer(pattern, code, re.MULTILINE), _MAX_PER_KIND):
            yield Severity.WARNING, kind, found.start()


def _blank(found: re.Match[str]) -> str:
    """Return spaces of the same length, keeping a string's opening quote."""
    first = found[0][0] if found[0][0] in "\"'`" else " "
    return first + re.sub(r"[^\n]", " ", found[0][1:])
