"""`--brake`: while an agent's disk is critical, refuse the shell commands that would fill it."""

import os
import re
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import dropwhile, pairwise

from hygiene_tui.core import words
from hygiene_tui.core.config.values import Places
from hygiene_tui.core.facts import space
from hygiene_tui.core.facts.runs import AgentSession
from hygiene_tui.core.facts.space import Level
from hygiene_tui.core.paths import name_of
from hygiene_tui.core.tools.programs import SHELLS
from hygiene_tui.core.tools.table import DEPENDENCY_FOLDERS, ECOSYSTEMS
from hygiene_tui.harness.hooks import fast_path, lifecycle
from hygiene_tui.harness.hooks.lifecycle import CallingSession
from hygiene_tui.store import settings
from hygiene_tui.store.files import make_folder, write_atomically
from hygiene_tui.store.runs import RunRecords
from hygiene_tui.store.state_files import times_file
from hygiene_tui.system.git import git_files
from hygiene_tui.system.host import BackgroundCall
from hygiene_tui.system.processes import session_facts
from hygiene_tui.system.volumes import read_mounts, read_usage

_MEASURING_SECONDS = 3.0
_MAX_LISTED, _MAX_WARNED_SESSIONS, _LONGEST_PATH = 6, 200, 4096
_REFUSED = "shell commands that install, build, clone or add a worktree are refused"


@dataclass(frozen=True, slots=True)
class FillingCommand:
    """A simple command that installs, builds, clones or adds a worktree."""

    words: Sequence[str]
    folders: tuple[str, ...]  # those that the line changes to before it, in order


@dataclass(frozen=True, slots=True)
class Brake:
    places: Places
    caller: CallingSession
    config_file: str
    flags: Sequence[str]  # the hook's own

    def refusal(self, command: str) -> str:
        """Return why the command must not run, or nothing."""
        folder = self.caller.folder
        volume = self._volume(folder)
        if volume.level is not Level.CRITICAL or not (filling := filling_command(command)):
            return ""
        if self._volume(_destination(folder, filling)).level is not Level.CRITICAL:
            return ""  # working on another disk is a way out
        shown = words.command(filling.words)[:80]
        state = "is out of inodes" if volume.out_of_inodes else f"has {words.size(volume.free)} free"
        lines = [
            f"hygiene refused `{shown}`: {volume.mount} {state}, which is critical.",
            f"Until it has {words.size(volume.critical)} free, {_REFUSED}.",
            "Every other command still runs, so commit your work, and delete what you no longer need.",
            *self._what_the_session_owns(),
            "`hygiene purge --dry-run` shows what else can go."
            " Delete nothing that is not yours; tell the user.",
        ]
        return "\n".join(map(words.printable, lines))

    def low_disk_warning(self) -> str:
        """Return a warning if the disk is low, unless this session has had one."""
        volume, warned = self._volume(self.caller.folder), times_file(self.places.state, "told")
        key = f"{self.caller.session_id} {volume.mount}"
        if volume.level is Level.OK or key in warned.read_or_empty():
            return ""
        warned.try_update(lambda old: dict(list(old.items())[-_MAX_WARNED_SESSIONS:]) | {key: time.time()})
        if warned.problem:  # it would be repeated at every command
            return ""
        return words.printable(
            f"hygiene: {volume.mount} is {volume.level}, with {words.size(volume.free)} free. Under"
            f" {words.size(volume.critical)}, {_REFUSED}."
            " Delete the scratch and the worktrees that you no longer need."
        )

    def _volume(self, folder: str) -> space.Volume:
        """Return the folder's disk. If it has room, cache its thresholds for the fast path."""
        config = settings.load_config(self.config_file, self.places.env, required=False)
        usage = read_usage(read_mounts().filesystem(os.path.realpath(folder)))
        volume = space.with_thresholds(usage, config.low, config.critical)
        if volume.level is Level.OK:
            with suppress(OSError):
                path, flags = fast_path.cache_file(folder), list(self.flags)
                entry = fast_path.cache_entry(
                    folder, self.config_file, flags, volume.low, volume.least_inodes
                )
                make_folder(os.path.dirname(path))
                write_atomically(path, entry)
        return volume

    def _what_the_session_owns(self) -> Iterator[str]:
        run = lifecycle.find(RunRecords(self.places.state), self.caller)
        owned = list(_owned_folders(self.caller.folder, run))[:_MAX_LISTED]
        sizes: dict[str, int] = {}
        BackgroundCall(lambda: _measure([path for path, _ in owned], sizes)).ends_in(_MEASURING_SECONDS)
        yield "This session owns:" if owned else "This session owns nothing that we know of."
        for path, advice in owned:
            size = words.size(sizes[path]) if path in sizes else "large"  # not measured in time
            yield f"  {size}: {path}; {advice}"


def _destination(folder: str, filling: FillingCommand) -> str:
    """Return where the command would write: its folder, or the new one that git is given."""
    for name in filling.folders:
        folder = _resolved(folder, name)
    if filling.words[0] == "git":
        for word in filling.words:
            if word[:1] in "/~$" and not os.path.exists(path := _resolved(folder, word)):
                return path
    return folder


def _resolved(folder: str, name: str) -> str:
    """Return the path that the shell makes of the name, or the folder if no system would take that path."""
    if len(folder) + len(name) > _LONGEST_PATH:
        return folder
    return os.path.join(folder, os.path.expanduser(os.path.expandvars(name)))


def _owned_folders(folder: str, run: AgentSession | None) -> Iterator[tuple[str, str]]:
    """Yield each folder, with how to free it."""
    checkout = git_files.checkout_around(os.path.realpath(folder)) or folder
    if run:
        if os.path.isdir(run.scratch) and any(os.scandir(run.scratch)):
            yield run.scratch, "your scratch: delete the files in it"
        for path in session_facts.worktrees_left(run):
            if path != checkout:
                remove = words.command(("git", "worktree", "remove", path))
                yield path, f"made during this session: if it is yours, commit and `{remove}`"
    for path in (f"{checkout}/{name}" for name in (*sorted(DEPENDENCY_FOLDERS), ".venv", "target")):
        if os.path.isdir(path) and not os.path.islink(path):
            yield path, "in your checkout: you cannot install it again until there is room"


def _measure(paths: Sequence[str], sizes: dict[str, int]) -> None:
    """Fill in `sizes` one by one, so that a caller who stops waiting has those that are done."""
    from hygiene_tui.system.walk.request import WalkRequest
    from hygiene_tui.system.walk.trees import walk_tree
    from hygiene_tui.system.walk.workers import Workers

    with closing(Workers(inline_seconds=_MEASURING_SECONDS)) as workers:
        for path in paths:
            request = WalkRequest(path, mounts=frozenset(read_mounts().paths.below(path)))
            sizes[path] = walk_tree(request, workers).top.size


# Which commands fill a disk. One that is not clearly such a command is let through.

_GIT_AND_SYSTEM_TOOLS = (
    r"git (?:clone|worktree add|submodule update|lfs (?:pull|fetch))|gh repo clone"
    r"|(?:docker|podman)(?: compose| buildx| image)? (?:build|pull|up --build)"
    r"|(?:apt|apt-get|dnf|brew) install"
)
_ECOSYSTEM_TOOLS = "|".join(
    ecosystem.disk_filling_commands for ecosystem in ECOSYSTEMS if ecosystem.disk_filling_commands
)
_FILLING = re.compile(f"(?:{_GIT_AND_SYSTEM_TOOLS}|{_ECOSYSTEM_TOOLS})(?: |$)")
# Words that may come before the program: assignments, keywords, and wrappers with their options.
_PREFIX = re.compile(
    r"\w+=.*|-.*|[\d.]+[smh]?|[!{]|if|then|elif|else|while|until|do"
    r"|sudo|env|time|nice|nohup|timeout|exec|setsid|corepack|npx|bunx"
)
_TAKES_A_VALUE = re.compile(r"-[CcFfp]|--(?:prefix|filter|cwd|dir|project|directory|workspace)")
_HARMLESS_OPTION = re.compile(r"-h|--help|--version|--dry-run|--target=clean")
_HARMLESS_COMMAND = re.compile(
    r"(?:yarn|make|ninja) -v|(?:make|ninja)(?: .*)? -n(?: .*)?|.* (?:--target|-t) clean", re.DOTALL
)
_MAX_DEPTH = 8  # of commands inside commands; each is split again


def filling_command(line: str) -> FillingCommand | None:
    """Return the first such command in a line of shell."""
    return _first_filling(_simple_commands(line), depth=0)


def _first_filling(commands: Sequence[Sequence[str]], depth: int) -> FillingCommand | None:
    if depth >= _MAX_DEPTH:
        return None
    folders: list[str] = []
    for prefixed in commands:
        if not (command := list(dropwhile(_PREFIX.fullmatch, prefixed))):
            continue
        name, rest = name_of(command[0]), command[1:]
        if name == "cd":
            folders.append(rest[-1] if rest else "~")
        elif inner := _commands_run_by(name, rest):
            if found := _first_filling(inner, depth + 1):
                return FillingCommand(found.words, (*folders, *found.folders))
        elif _fills(name, rest):
            return FillingCommand(command, tuple(folders))
    return None


def _commands_run_by(name: str, rest: list[str]) -> list[list[str]]:
    if name == "hygiene" and rest[:1] == ["run"] and "--" in rest:
        return [rest[rest.index("--") + 1 :]]
    if name in SHELLS:
        for option, script in pairwise(rest):
            if re.fullmatch(r"-\w*c", option):
                return _simple_commands(script)
    return []


def _fills(name: str, rest: Sequence[str]) -> bool:
    if any(map(_HARMLESS_OPTION.fullmatch, rest)) or _HARMLESS_COMMAND.fullmatch(" ".join([name, *rest])):
        return False
    unversioned = re.sub(r"(?<=python)[\d.]+$|(?<=pip)[\d.]+$", "", name)
    return bool(_FILLING.match(" ".join([unversioned, *_without_options(rest)])))


def _without_options(arguments: Sequence[str]) -> Iterator[str]:
    for before, word in pairwise(("", *arguments)):
        if word == "--build" or not (word.startswith(("-", "+")) or _TAKES_A_VALUE.fullmatch(before)):
            yield word


# Splitting a line of shell, in time linear in its length.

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


def _simple_commands(script: str) -> list[list[str]]:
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
    return [command for command in commands if command]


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
