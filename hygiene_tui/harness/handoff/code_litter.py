"""Lines that should not stay: conflict markers, focused tests, debugger statements, names of gone files."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice

from hygiene_tui.harness.handoff.results import WRITTEN_BY_US, Finding, Severity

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
_TELLS_OF_IT = r"(?i)\b(?:(?:was|were|been) (?:deleted|removed|renamed|moved|replaced)|formerly)\b"
_LONGEST_LINE = 500  # a longer one was written by a program
_MOST_OF_A_KIND = 100  # in one file


@dataclass(frozen=True, slots=True)
class _Language:
    suffixes: str
    hints: tuple[str, ...]  # a file without any of these needs no closer look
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


def litter_in(name: str, text: str, only_conflicts: bool = False) -> list[Finding]:
    """Return the litter in a file's text. A finding's key does not change when its line moves."""
    if "\0" in text or _NOT_OUR_CODE.search(name) or text.startswith(WRITTEN_BY_US):
        return []
    findings, seen = [], Counter[str]()
    for severity, kind, offset in (
        *_conflicts(name, text),
        *_statements(name, "" if only_conflicts else text),
    ):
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


def is_manual(name: str) -> bool:
    """Return whether the file is a doc that describes the project as it is now."""
    return bool(re.search(_DOC, name)) and not re.search(_PAST, name) and not _NOT_OUR_CODE.search(name)


def stale_names(doc: str, text: str, gone: Mapping[str, str], existing: Collection[str]) -> Iterator[Finding]:
    """Yield a finding where the doc first names each path of `gone`, which gives its new name, if any.

    The end of a path names it too, unless an `existing` file ends that way. A plain word names nothing.
    """
    for old, new in gone.items():
        name = posixpath.basename(old)
        pattern = rf"(?<![\w.@-])(?:[\w.@-]+/)*{re.escape(name)}(?![\w-]|\.\w)"
        for number, line in enumerate(text.split("\n") if name in text else (), start=1):
            spellings = (
                re.findall(pattern, line) if name in line and not re.search(_TELLS_OF_IT, line) else ()
            )
            if any(_means(spelling, old, posixpath.dirname(doc), existing) for spelling in spellings):
                fix = f"it names {old}, which " + (f"is now {new}" if new else "is gone")
                yield Finding(Severity.WARNING, "stale doc", doc, f"{fix}; update it", number, identity=old)
                break


def _means(spelling: str, old: str, doc_folder: str, existing: Collection[str]) -> bool:
    beside = posixpath.normpath(posixpath.join(doc_folder, spelling))
    if not re.search("[./]", spelling) or beside in existing or spelling in existing:
        return False
    if ("/" in old and spelling == old) or beside == old:
        return True
    ending = f"/{posixpath.normpath(spelling)}"
    is_longer = "/" in old and ending.endswith(f"/{old}")  # such as a web address
    return (is_longer or f"/{old}".endswith(ending)) and not any(f"/{it}".endswith(ending) for it in existing)


def _conflicts(name: str, text: str) -> Iterator[tuple[Severity, str, int]]:
    """Yield each opening marker, or else each closing one, unless a page or a test quotes it."""
    if not (marker := next((it for it in ("<" * 7, ">" * 7) if f"{it} " in text), "")):
        return
    quotes: tuple[str, ...] = ("```", "~~~") if name.endswith((".md", ".mdx")) else ()
    quotes += ('"""', "'''", "`") if re.search(_TESTS, name) and not quotes else ()
    # Prompts for a model borrow the markers, with these two words.
    for found in islice(re.finditer(rf"^{marker} (?!SEARCH|REPLACE)\S", text, re.MULTILINE), _MOST_OF_A_KIND):
        if not any(text.count(quote, 0, found.start()) % 2 for quote in quotes):
            yield Severity.ERROR, "conflict marker", found.start()


def _statements(name: str, text: str) -> Iterator[tuple[Severity, str, int]]:
    language = _BY_SUFFIX.get(name.rpartition(".")[2])
    if not language or not any(hint in text for hint in language.hints):
        return
    patterns = {"debugger statement": language.debugger, "focused test": language.focus}
    patterns = {kind: it for kind, it in patterns.items() if it and re.search(it, text, re.MULTILINE)}
    code = re.sub(language.not_code, _blank, text, flags=re.DOTALL | re.MULTILINE) if patterns else ""
    for kind, pattern in patterns.items():
        for found in islice(re.finditer(pattern, code, re.MULTILINE), _MOST_OF_A_KIND):
            yield Severity.WARNING, kind, found.start()


def _blank(found: re.Match[str]) -> str:
    """Return spaces of the same length, keeping a string's opening quote."""
    first = found[0][0] if found[0][0] in "\"'`" else " "
    return first + re.sub(r"[^\n]", " ", found[0][1:])
