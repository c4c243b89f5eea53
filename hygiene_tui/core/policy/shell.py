"""Split a shell command into its simple commands, in time linear in its length."""

import re
from collections import deque
from collections.abc import Iterator

_QUOTED = r"""'(?P<single>[^']*)'|"(?P<double>[^"\\]*(?:\\.[^"\\]*)*)"|\\(?P<escaped>.)"""
_TOKEN = re.compile(
    r"(?P<blank>[ \t\r]+|\\\n|#[^\n]*)"
    r"|(?P<redirection>&>>?|\d*[<>]+[&|]?)"
    r"|(?P<operator>[;&|()\n])"
    rf"""|(?P<word>(?:[^ \t\r\n;&|()<>'"\\]+|{_QUOTED})+)"""
    r"|(?P<unclosed>.)",
    re.DOTALL,
)
_QUOTE = re.compile(_QUOTED, re.DOTALL)
_HERE_DOCUMENT = re.compile(r"""(?<!<)<<-?[ \t]*(?:'([^']*)'|"([^"]*)"|\\?([^\s;&|()<>'"]+))""")


def simple_commands(script: str) -> list[list[str]]:
    """Return the words of each, without quotes, comments and redirections; none if a quote is left open."""
    commands: list[list[str]] = [[]]
    is_redirected = False
    for token in _TOKEN.finditer("\n".join(_outside_here_documents(script))):
        if token["unclosed"]:
            return []
        if token["operator"]:
            commands.append([])
        elif token["word"] and not is_redirected:
            commands[-1].append(_QUOTE.sub(_unquoted, token["word"]))
        if not token["blank"]:
            is_redirected = bool(token["redirection"])
    return [words for words in commands if words]


def _unquoted(quote: re.Match[str]) -> str:
    if quote["double"]:
        return re.sub(r'\\(["\\$`])', r"\1", quote["double"])
    return quote["single"] or (quote["escaped"] or "").strip("\n")


def _outside_here_documents(script: str) -> Iterator[str]:
    """Yield the lines that are no document's text. One may begin inside quotes, as in `"$(cat <<END`."""
    lines = script.split("\n")
    last_seen = {line.strip("\t\r"): number for number, line in enumerate(lines)}
    awaited: deque[str] = deque()
    for number, line in enumerate(lines):
        if not awaited:
            delimiters = map("".join, _HERE_DOCUMENT.findall(line))
            # One that no later line matches is a shift, or mere text.
            awaited.extend(delimiter for delimiter in delimiters if last_seen.get(delimiter, 0) > number)
            yield line
        elif line.strip("\t\r") == awaited[0]:
            awaited.popleft()
