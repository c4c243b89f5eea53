"""Whether a shell command installs, builds, clones or adds a worktree. In doubt, it does not."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import dropwhile, groupby

from hygiene_tui.core.paths import name_of
from hygiene_tui.core.tools.programs import SHELLS
from hygiene_tui.core.tools.table import ECOSYSTEMS

_OTHERS = (
    r"git (?:clone|worktree add|submodule update|lfs (?:pull|fetch))|gh repo clone"
    r"|(?:docker|podman)(?: compose| buildx| image)? (?:build|pull|up --build)"
    r"|(?:apt|apt-get|dnf|brew) install"
)
_FILLING = re.compile(f"(?:{'|'.join([_OTHERS, *(it.fills for it in ECOSYSTEMS if it.fills)])})(?: |$)")
_HERE_DOCUMENT = re.compile(r"""<<-? *\\?(['"]?)([\w.-]+)\1([^\n]*)\n.*?^\t*\2$""", re.DOTALL | re.MULTILINE)
_BEFORE = re.compile(
    r"\w+=.*|-.*|[\d.]+[smh]?|[!{]|if|then|elif|else|while|until|do"
    r"|sudo|env|time|nice|nohup|timeout|exec|setsid|corepack|npx|bunx"
)
_TAKES_A_VALUE = re.compile(r"-[CcFfp]|--(?:prefix|filter|cwd|dir|project|directory|workspace)")
_HARMLESS = re.compile(r"-h|--help|--version|--dry-run|--target=clean")
_ONLY_LOOKS = re.compile(r"(?:yarn|make|ninja) -v|(?:make|ninja)(?: .*)? -n(?: .*)?|.* (?:--target|-t) clean")
_QUOTED_OR_COMMENT = re.compile(r"""('[^']*'|"(?:[^"\\]|\\.)*"|\\.)|(?<!\S)#[^\n]*""", re.DOTALL)
_LONGEST = 100_000


@dataclass(frozen=True, slots=True)
class Filling:
    words: Sequence[str]  # the simple command that does so
    folders: tuple[str, ...]  # those that the line changes to before it, in order


def filling_part(command: str, folders: tuple[str, ...] = ()) -> Filling | None:
    """Return the first such command in the line."""
    for words in _simple_commands(command[:_LONGEST]):
        name, rest = name_of(words[0]), words[1:]
        folders += tuple(rest[-1:] or ["~"]) if name == "cd" else ()
        script = next((n + 1 for n, it in enumerate(rest) if re.fullmatch(r"-\w*c", it)), 0)
        if name in SHELLS and script:
            found = filling_part(" ".join(rest[script : script + 1]), folders)
        elif name == "hygiene" and rest[:1] == ["run"] and "--" in rest:
            found = filling_part(shlex.join(rest[rest.index("--") + 1 :]), folders)
        else:
            found = Filling(words, folders) if _fills(name, rest) else None
        if found:
            return found
    return None


def _fills(name: str, rest: Sequence[str]) -> bool:
    plain = [re.sub(r"(?<=python)[\d.]+$|(?<=pip)[\d.]+$", "", name), *_without_options(rest)]
    is_harmless = any(map(_HARMLESS.fullmatch, rest)) or _ONLY_LOOKS.fullmatch(" ".join([name, *rest]))
    return bool(_FILLING.match(" ".join(plain))) and not is_harmless


def _simple_commands(line: str) -> Iterator[list[str]]:
    line = _HERE_DOCUMENT.sub(r"\3", line.replace("\\\n", " "))
    line = _QUOTED_OR_COMMENT.sub(r"\1", line)
    lexer = shlex.shlex(
        re.sub(r"\d*>&?>?\s*[^\s;&|()'\"]+", " ", line), posix=True, punctuation_chars=";&|()\n"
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
        if word == "--build" or not (word.startswith(("-", "+")) or _TAKES_A_VALUE.fullmatch(before)):
            yield word
