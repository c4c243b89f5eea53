"""Whether a shell command installs, builds, clones or adds a worktree. In doubt, it does not."""

import re
import shlex
from collections.abc import Iterator, Sequence
from itertools import dropwhile, groupby

from hygiene_tui.core.paths import name_of
from hygiene_tui.core.tools.programs import SHELLS
from hygiene_tui.core.tools.table import ECOSYSTEMS

_OTHERS = (
    r"git (?:clone|worktree add|submodule update|lfs (?:pull|fetch))|gh repo clone"
    r"|(?:docker|podman)(?: compose| buildx| image)? (?:build|pull)|(?:apt|apt-get|dnf|brew) install"
)
_FILLING = re.compile(f"(?:{'|'.join([_OTHERS, *(it.fills for it in ECOSYSTEMS if it.fills)])})(?: |$)")
_HERE_DOCUMENT = re.compile(r"""<<-? *(['"]?)(\w+)\1([^\n]*)\n.*?^\t*\2$""", re.DOTALL | re.MULTILINE)
_BEFORE = re.compile(
    r"\w+=.*|-.*|[\d.]+[smh]?|[!{]|if|then|elif|else|while|until|do"
    r"|sudo|env|time|nice|nohup|timeout|exec|setsid|corepack|npx|bunx"
)
_TAKES_A_VALUE = (
    "-C",
    "-c",
    "-F",
    "-f",
    "-p",
    "--prefix",
    "--filter",
    "--cwd",
    "--dir",
    "--project",
    "--directory",
)
_HARMLESS = {"-h", "--help", "--version", "--dry-run"}
_LONGEST = 100_000


def filling_part(command: str) -> str:
    """Return the first simple command in the line that does so, or nothing."""
    for words in _simple_commands(command[:_LONGEST]):
        name, rest = name_of(words[0]), words[1:]
        if name in SHELLS and (
            at := next((n for n, it in enumerate(rest) if re.fullmatch(r"-\w*c", it)), -1) + 1
        ):
            found = filling_part(" ".join(rest[at : at + 1]))
        elif name == "hygiene" and rest[:1] == ["run"] and "--" in rest:
            found = filling_part(shlex.join(rest[rest.index("--") + 1 :]))
        else:
            plain = " ".join(
                [re.sub(r"(?<=python)[\d.]+$|(?<=pip)[\d.]+$", "", name), *_without_options(rest)]
            )
            found = shlex.join(words) if _FILLING.match(plain) and _HARMLESS.isdisjoint(rest) else ""
        if found:
            return found
    return ""


def _simple_commands(line: str) -> Iterator[list[str]]:
    line = _HERE_DOCUMENT.sub(r"\3", line.replace("\\\n", " "))
    lexer = shlex.shlex(
        re.sub(r"(?m)^\s*#.*|\d*>&?>?\s*[^\s;&|()'\"]+", " ", line), posix=True, punctuation_chars=";&|()\n"
    )
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    try:
        tokens = list(lexer)
    except ValueError:
        return
    for is_operator, group in groupby(tokens, lambda token: bool(token) and not token.strip(";&|()\n")):
        if not is_operator and (words := list(dropwhile(_BEFORE.fullmatch, group))):
            yield words


def _without_options(words: Sequence[str]) -> Iterator[str]:
    for before, word in zip(("", *words), words, strict=False):
        if word == "--build" or not (word.startswith(("-", "+")) or before in _TAKES_A_VALUE):
            yield word
