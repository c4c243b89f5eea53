"""Lines that were meant to be taken out again: conflict markers, focused tests, debugger statements."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from hygiene_tui.features.handoff.results import Finding, Severity

_QUOTED = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
_SLASH_COMMENT = r"//[^\n]*|/\*.*?(?:\*/|\Z)"
_STATEMENT = r"(?:^|[;{})]|=>|\belse\b)[ \t]*"
# A linter's exemption says that the line is meant.
_EXEMPT = r"eslint-disable|biome-ignore|oxlint-disable|noqa|rubocop:disable|nolint|allow\(clippy::dbg"
_TESTS = r"(?i)(?:^|[/._-])(?:tests?|specs?|e2e|cy)(?:[/._-]|$)"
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


def litter_in(name: str, text: str) -> list[Finding]:
    """Return the litter in a file's text. A finding's key does not change when its line moves."""
    if "\0" in text:
        return []
    findings, seen = [], Counter[str]()
    for severity, kind, offset in (*_conflicts(name, text), *_statements(name, text)):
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
        findings.append(
            Finding(
                severity=severity,
                kind=kind,
                path=name,
                detail=f"{fix} `{shown}`",
                line=text.count("\n", 0, offset) + 1,
                identity=f"{shown}#{seen[shown]}",
            )
        )
    return findings


def _conflicts(name: str, text: str) -> Iterator[tuple[Severity, str, int]]:
    """Yield each conflict marker that has its closing partner, unless a page or a test quotes it."""
    if "<<<<<<< " not in text:
        return
    quotes: tuple[str, ...] = ("```", "~~~") if name.endswith((".md", ".mdx")) else ()
    quotes += ('"""', "'''", "`") if re.search(_TESTS, name) and not quotes else ()
    for found in islice(re.finditer(r"^<{7} ", text, re.MULTILINE), _MOST_OF_A_KIND):
        closed = text.find("\n>>>>>>> ", found.end()) >= 0
        if closed and not any(text.count(quote, 0, found.start()) % 2 for quote in quotes):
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
