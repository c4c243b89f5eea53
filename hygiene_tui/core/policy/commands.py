"""Whether a shell command installs, builds, clones or adds a worktree. In doubt, it does not."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import dropwhile, pairwise

from hygiene_tui.core.paths import name_of
from hygiene_tui.core.policy.shell import simple_commands
from hygiene_tui.core.tools.programs import SHELLS
from hygiene_tui.core.tools.table import ECOSYSTEMS

_OTHERS = (
    r"git (?:clone|worktree add|submodule update|lfs (?:pull|fetch))|gh repo clone"
    r"|(?:docker|podman)(?: compose| buildx| image)? (?:build|pull|up --build)"
    r"|(?:apt|apt-get|dnf|brew) install"
)
_FILLING = re.compile(
    f"(?:{'|'.join([_OTHERS, *(ecosystem.fills for ecosystem in ECOSYSTEMS if ecosystem.fills)])})(?: |$)"
)
_BEFORE = re.compile(
    r"\w+=.*|-.*|[\d.]+[smh]?|[!{]|if|then|elif|else|while|until|do"
    r"|sudo|env|time|nice|nohup|timeout|exec|setsid|corepack|npx|bunx"
)
_TAKES_A_VALUE = re.compile(r"-[CcFfp]|--(?:prefix|filter|cwd|dir|project|directory|workspace)")
_HARMLESS = re.compile(r"-h|--help|--version|--dry-run|--target=clean")
_ONLY_LOOKS = re.compile(
    r"(?:yarn|make|ninja) -v|(?:make|ninja)(?: .*)? -n(?: .*)?|.* (?:--target|-t) clean", re.DOTALL
)
_MOST_NESTED = 8  # commands in commands; each is read again


@dataclass(frozen=True, slots=True)
class Filling:
    words: Sequence[str]  # the simple command that does so
    folders: tuple[str, ...]  # those that the line changes to before it, in order


def filling_part(command: str) -> Filling | None:
    """Return the first such command in the line."""
    return _first_filling(simple_commands(command), depth=0)


def _first_filling(commands: Sequence[Sequence[str]], depth: int) -> Filling | None:
    folders: list[str] = []
    for command in commands if depth < _MOST_NESTED else ():
        if not (words := list(dropwhile(_BEFORE.fullmatch, command))):
            continue
        name, rest = name_of(words[0]), words[1:]
        if name == "cd":
            folders.append(rest[-1] if rest else "~")
        elif inner := _commands_run_by(name, rest):
            if found := _first_filling(inner, depth + 1):
                return Filling(found.words, (*folders, *found.folders))
        elif _fills(name, rest):
            return Filling(words, tuple(folders))
    return None


def _commands_run_by(name: str, rest: list[str]) -> list[list[str]]:
    if name == "hygiene" and rest[:1] == ["run"] and "--" in rest:
        return [rest[rest.index("--") + 1 :]]
    if name in SHELLS:
        for option, script in pairwise(rest):
            if re.fullmatch(r"-\w*c", option):
                return simple_commands(script)
    return []


def _fills(name: str, rest: Sequence[str]) -> bool:
    plain = [re.sub(r"(?<=python)[\d.]+$|(?<=pip)[\d.]+$", "", name), *_without_options(rest)]
    is_harmless = any(map(_HARMLESS.fullmatch, rest)) or _ONLY_LOOKS.fullmatch(" ".join([name, *rest]))
    return bool(_FILLING.match(" ".join(plain))) and not is_harmless


def _without_options(words: Sequence[str]) -> Iterator[str]:
    for before, word in zip(("", *words), words, strict=False):
        if word == "--build" or not (word.startswith(("-", "+")) or _TAKES_A_VALUE.fullmatch(before)):
            yield word
