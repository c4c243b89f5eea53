"""`restore --rebuild`: run recipes, lay the saved files over what they make, and compare with what went."""

import os
import re
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property

from hygiene_tui.actions.ownership import handing_over
from hygiene_tui.actions.records import HIDDEN, URL, stored_index, without_secrets
from hygiene_tui.actions.remove import remove_own_folder
from hygiene_tui.actions.shelving.placing import is_folder
from hygiene_tui.actions.shelving.saved_scratch import SavedScratch, opened
from hygiene_tui.actions.shelving.staging import RestoreSource
from hygiene_tui.core import words
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.paths import join, name_of, within
from hygiene_tui.core.saving import Recipe
from hygiene_tui.core.units import HOUR, MINUTE
from hygiene_tui.store.files import Owner, other_owner
from hygiene_tui.system import children
from hygiene_tui.system.host import read_text
from hygiene_tui.system.recipes import node, python
from hygiene_tui.system.recipes.files import LONGEST
from hygiene_tui.system.recipes.layouts import layout_of

Command = tuple[str, ...]

_TIMEOUT = 6 * HOUR
_LINES_OF_ERROR = 8
_MOST_FAILURES = 10  # in a row; then it is the network, and not a package
_FILES_WITH_ADDRESSES = ("pyproject.toml", "uv.lock", "poetry.lock", "package.json", "package-lock.json")


class RecipeRunner:
    """Runs a recipe's commands, with its own manager and with the logins that it was stored without.

    It collects `errors` and `notes`. Once it `is_stopped`, its command is killed and no other starts.
    """

    def __init__(
        self,
        recipe: Recipe,
        options: Iterable[str],
        tell: Callable[[str], object],
        is_stopped: Callable[[], bool],
        hand_over: Callable[[], None],
    ) -> None:
        """`options` are the build's own, from the shelf, with their secrets.

        `hand_over` gives the project's owner what root has laid there so far.
        """
        self._hand_over = hand_over
        self._recipe, self._tell, self._is_stopped = recipe, tell, is_stopped
        self._options = {without_secrets(word): word for word in options}
        self._tokens: set[str] = set()  # the long parts of indexes' paths, which an error may repeat
        self.errors: list[str] = []
        self.notes: list[str] = []

    def run(self, commands: Iterable[Command], without: Collection[str] = ()) -> bool:
        """Run them until one fails, and return whether none did. The packages `without` are not asked for.

        An install of several packages that fails is tried for each alone, and the rest goes on.
        """
        requests, succeeded = self._recipe.requests, True
        for command in commands:
            start = tuple(word for word in command if word not in requests)
            if start == command:
                other = python.without_virtualenv(command)
                if not (self._call(command) or (other and self._call(other))):
                    return False
                continue
            wanted = [word for word in command if word in requests and requests[word] not in without]
            if not wanted or self._call((*start, *wanted)):
                continue
            if len(wanted) == 1 or not self._one_by_one(start, wanted):
                succeeded = False
        return succeeded

    def _one_by_one(self, start: Command, wanted: Iterable[str]) -> bool:
        succeeded, failures_in_a_row = True, 0
        for word in wanted:
            if self._call((*start, word)):
                failures_in_a_row = 0
                continue
            succeeded = False
            failures_in_a_row += 1
            if failures_in_a_row == _MOST_FAILURES:
                break
        return succeeded

    def _call(self, command: Command) -> bool:
        if self._is_stopped():
            return False
        command = (*self._program(command[0]), *command[1:])
        self._tell(words.command(command))
        try:
            filled = [self._with_secrets(word) for word in command]
            if hidden := [word for word in filled if word.endswith(HIDDEN)]:
                self.notes.append(f"a secret is on no shelf, so the build lacks {words.some(hidden)}")
            self._output([word for word in filled if word not in hidden], _TIMEOUT)
        except HygieneError as error:
            message = " ".join(map(without_secrets, str(error).split(" ")))
            for token in self._tokens:
                message = message.replace(token, HIDDEN)
            self.errors.append(message)
            return False
        return True

    def _output(self, command: Iterable[str], timeout: float) -> str:
        # Where CI is set, pnpm wipes folders that it would otherwise ask about.
        env = {"CI": "false"} if self._recipe.tool == "pnpm" else None
        if self._user:
            self._hand_over()
        return children.call(
            tuple(command),
            env=env,
            cwd=self._recipe.folder,
            timeout=timeout,
            last_lines=_LINES_OF_ERROR,
            is_unwanted=self._is_stopped,
            user=self._user,
        )

    @cached_property
    def _user(self) -> Owner | None:
        """Who runs the commands, if not we: root would leave its own files in that user's caches."""
        home, project = other_owner(os.path.expanduser("~")), other_owner(self._recipe.folder)
        return home if home and project and home.uid == project.uid else None

    def _program(self, name: str) -> Command:
        if name in python.CONDA_PROGRAMS:
            return (next(filter(shutil.which, (name, *python.CONDA_PROGRAMS)), name),)
        return self._manager if name == self._recipe.tool and self._recipe.version else (name,)

    @cached_property
    def _manager(self) -> Command:
        tool, wanted, pinned = self._recipe.tool, self._recipe.version, node.pinned_runner(self._recipe)
        found = self._major_version((tool,))
        if found == wanted:
            return (tool,)
        on_path = f"{tool} {found}" if found else "none"
        differs = f"it was installed by {tool} {wanted}, and PATH has {on_path}"
        if self._major_version(pinned) == wanted:
            self.notes.append(f"{differs}, so `{words.command(pinned)}` ran")
            return pinned
        self.notes.append(f"{differs}; `{words.command(pinned)}` did not work")
        if tool == "yarn" and "1" in (found, wanted):  # each would rewrite the other's lockfile
            return pinned
        return (tool,)

    def _major_version(self, program: Command) -> str:
        with suppress(HygieneError):
            found = re.search(r"(?m)^(\d+)\.", self._output((*program, "--version"), 5 * MINUTE))
            return found[1] if found else ""
        return ""

    def _with_secrets(self, word: str) -> str:
        """Return the word with what the shelf, the project's files and the environment know of it."""

        def address(found: re.Match[str]) -> str:
            stored = self._index(found[0]) if f"/{HIDDEN}-" in found[0] else found[0]
            whole = self._addresses.get(stored, stored)
            return re.sub(r"\$\{(\w+)\}", lambda name: os.environ.get(name[1], name[0]), whole)

        return self._options.get(word) or URL.sub(address, word)

    def _index(self, stored: str) -> str:
        """Return its address. Raises HygieneError, as another index may have a stranger's package."""
        host = stored.partition(HIDDEN)[0]
        indexes = {stored_index(address): address for address in python.index_addresses(self._recipe.folder)}
        at_host = [address for key, address in indexes.items() if key.startswith(host + HIDDEN)]
        if stored not in indexes and len(at_host) != 1:  # the only one may just have a new token
            raise HygieneError(f"the project's files no longer name its index at {host}")
        address = indexes.get(stored, at_host[0])
        self._tokens.update(part for part in os.path.expandvars(address).split("/")[3:] if len(part) >= 8)
        return address

    @cached_property
    def _addresses(self) -> dict[str, str]:
        """The addresses with a secret in the project's files, by the form in which they are stored."""
        project = self._recipe.folder
        files = (*python.requirement_files(project), *(join(project, name) for name in _FILES_WITH_ADDRESSES))
        found = (match[0] for path in files for match in URL.finditer(read_text(path, LONGEST)))
        return {stored: address for address in found if (stored := without_secrets(address)) != address}


# The folders that one run of the same commands makes.
RecipeGroup = Sequence[tuple[RestoreSource, Recipe]]


@dataclass(frozen=True, slots=True)
class Rebuilt:
    path: str
    problem: str = ""  # what differs from the folder that went, or why it failed
    notes: tuple[str, ...] = ()
    is_compared: bool = True  # false for packages of which there is no list


def group_recipes(sources: Sequence[RestoreSource]) -> list[RecipeGroup]:
    """Return the work in order: installs before builds. One install serves a whole workspace."""
    groups: dict[object, list[tuple[RestoreSource, Recipe]]] = {}
    for source in sources:
        for recipe in source.recipes:
            groups.setdefault(group_key(recipe), []).append((source, recipe))
    for group in groups.values():
        # The first recipe runs, and a workspace's top knows best how it was installed.
        group.sort(key=lambda part: part[1].path != join(part[1].folder, "node_modules"))

    def installs_first(group: RecipeGroup) -> tuple[bool, str]:
        _, recipe = group[0]
        return not is_install(recipe), recipe.folder

    return sorted(groups.values(), key=installs_first)


def group_key(recipe: Recipe) -> tuple[str, str | tuple[Command, ...]]:
    """Return what is equal for the recipes that one run serves."""
    return recipe.folder, recipe.tool if recipe.tool in node.PROGRAMS else recipe.commands


def is_install(recipe: Recipe) -> bool:
    is_fetch = any({"install", "deps.get"} & set(command[1:2]) for command in recipe.commands)
    return is_fetch or layout_of(recipe).read is not None


def commands_for(group: RecipeGroup) -> tuple[tuple[Command, ...], tuple[Command, ...]]:
    """Return the commands and their fallback. Raises HygieneError if they cannot run, or could do harm."""
    own = {recipe.path for _, recipe in group}
    _, recipe = group[0]
    if not os.path.isdir(recipe.folder):
        raise HygieneError(f"its recipe runs in {recipe.folder}, which is gone")
    is_node = recipe.tool in node.PROGRAMS or name_of(recipe.path) == "node_modules"
    others = [path for path in node.workspace_folders(recipe.folder) if path not in own] if is_node else []
    if not others:
        return recipe.commands, recipe.fallback
    if (commands := node.gentle_commands(recipe, others)) is None:
        raise HygieneError(
            f"the install could undo changes in {words.some(others)}; run it yourself, and then "
            "`hygiene restore` without --rebuild lays the saved files over it"
        )
    return commands, ()


def rebuild(
    group: RecipeGroup, tell: Callable[[str], object], is_stopped: Callable[[], bool]
) -> list[Rebuilt]:
    """Return one result for each folder. `tell` hears each command first. Nothing of a person's is lost."""
    try:
        commands, fallback = commands_for(group)
        with ExitStack() as stack:
            trees = {path for _, recipe in group for path in (recipe.folder, recipe.path)}
            hand_over = stack.enter_context(handing_over(*trees))
            folders = [stack.enter_context(opened(source, recipe)) for source, recipe in group]
            for folder in folders:
                folder.saved()  # a damaged shelf is found before anything moves
            options = folders[0].layout.options(folders[0].saved())
            runner = RecipeRunner(folders[0].recipe, options, tell, is_stopped, hand_over)
            try:
                succeeded = _make(folders, runner, commands, fallback, is_stopped)
            finally:
                for folder in folders:
                    folder.release()
            results = [_judge(folder, runner, succeeded, is_stopped()) for folder in folders]
            for folder in folders:
                if folder.versions and not any(result.problem for result in results):
                    folder.lay_ledgers()
                folder.claim_for_tox()
            return results
    except HygieneError as error:
        return [Rebuilt(recipe.path, str(error)) for _, recipe in group]


def _make(
    folders: Sequence[SavedScratch],
    runner: RecipeRunner,
    commands: Sequence[Command],
    fallback: Sequence[Command],
    is_stopped: Callable[[], bool],
) -> bool:
    """Return whether the commands, or else their fallback, and all that completed them succeeded."""
    first = folders[0]
    on_shelf = set(first.packages_in(first.saved()).whole).difference(python.SEEDS)
    for folder in folders:
        if folder.layout.builds_in_place:
            folder.put_back(keeps_times=True)  # so that the build sees which of them are stale
        else:
            folder.hold()
    if succeeded := runner.run(commands[:1], without=on_shelf):
        for folder in folders:
            folder.lay_settings()
        succeeded = runner.run(commands[1:], without=on_shelf)
    for folder in folders:
        if is_stopped() and is_folder(folder.path) and not folder.layout.builds_in_place:
            remove_own_folder(folder.path)  # half an install would pass for a whole one
        _lay(folder)
    is_incomplete = not first.versions or any(_absent_packages(folder) for folder in folders)
    if fallback and not succeeded and is_incomplete and not is_stopped():
        succeeded = runner.run(fallback)
        for folder in folders:
            _lay(folder)
    for folder in folders:
        if (missing := _missing_files(folder)) and (succeeded or folder.layout.read):
            for command in folder.layout.complete(folder.recipe, missing):
                if not runner.run([command]):
                    succeeded = False
            if folder.layout.read:  # a script has to see the edits, and may then write over them
                _lay(folder)
    return succeeded


def _lay(folder: SavedScratch) -> None:
    if is_folder(folder.path):
        folder.lay_over_rebuilt()
    else:
        folder.put_back()


def _judge(folder: SavedScratch, runner: RecipeRunner, succeeded: bool, is_stopped: bool) -> Rebuilt:
    """A list of packages decides, whatever the tool's exit status. A build must succeed as well."""
    notes = [*runner.notes, *folder.notes()]
    problems = list(_differences(folder))
    if is_stopped:
        return Rebuilt(folder.path, "it was stopped", tuple(notes))
    if runner.errors and not succeeded and (problems or not folder.versions):
        problems.append(runner.errors[-1])
    now, was = folder.packages_in(folder.path).versions.get("pip"), folder.versions.get("pip")
    if now and was and now != was:
        notes.append(f"pip in {folder.path} is {now} and was {was}")
    is_compared = bool(folder.recipe.packages or folder.recipe.is_empty) or not folder.layout.read
    if not (is_compared or problems):
        notes.append(f"{folder.path} was not compared with what went, as no list of its packages is stored")
        if folder.recipe.tool in node.PROGRAMS and (names := node.with_scripts(folder.path)):
            notes.append(f"the install scripts of {words.some(names)} were not run")
    return Rebuilt(folder.path, "; ".join(problems), tuple(notes), is_compared)


def _absent_packages(folder: SavedScratch) -> list[str]:
    return sorted(folder.versions.keys() - folder.packages_in(folder.path).versions.keys())


def _missing_files(folder: SavedScratch) -> list[str]:
    """Return what a build or an install script had made, and is not there."""
    now = folder.packages_in(folder.path)
    missing = []
    for name, version in folder.recipe.packages.items():
        path = join(folder.top, name)
        if version or not within(path, folder.path) or os.path.lexists(path):
            continue
        package = now.owner(name)
        if now.versions.get(package) == folder.versions.get(package):  # another version has other files
            missing.append(name)
    return missing


def _differences(folder: SavedScratch) -> Iterator[str]:
    was = folder.versions
    now = folder.packages_in(folder.path).versions if was else {}
    # An environment's own pip is whichever version came with the Python that made it.
    kept = (name for name in was if name in now and not (name == "pip" and folder.layout.inside))
    changed = [f"{name} is {now[name]} and was {was[name]}" for name in kept if now[name] != was[name]]
    missing = [*(f"{name} {was[name]}" for name in was if name not in now), *_missing_files(folder)]
    if changed:
        yield words.some(changed)
    if missing:
        yield f"it lacks {words.some(missing)}"
    if added := [f"{name} {now[name]}" for name in now if name not in was]:
        yield f"it did not have {words.some(added)} before"
