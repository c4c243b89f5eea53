"""Run a recipe's commands, with the manager that it needs and the logins that it was stored without."""

import os
import re
import shutil
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import cached_property

from hygiene_tui.actions.records import HIDDEN, URL, stored_index, without_secrets
from hygiene_tui.core import words
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.paths import join
from hygiene_tui.core.saving import Recipe
from hygiene_tui.core.units import HOUR, MINUTE
from hygiene_tui.store.owners import Owner, other_owner
from hygiene_tui.system import children
from hygiene_tui.system.host import read_text
from hygiene_tui.system.recipes import node, python
from hygiene_tui.system.recipes.files import LONGEST

Command = tuple[str, ...]

_TIMEOUT = 6 * HOUR
_LINES_OF_ERROR = 8
_MOST_FAILURES = 10  # in a row; then it is the network, and not a package
_NAME_ADDRESSES = ("pyproject.toml", "uv.lock", "poetry.lock", "package.json", "package-lock.json")


class RecipeRunner:
    """Collects `errors` and `notes`. Once it `is_stopped`, its command is killed and no other starts."""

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
            if wanted and not self._call((*start, *wanted)):
                succeeded &= len(wanted) > 1 and self._one_by_one(start, wanted)
        return succeeded

    def _one_by_one(self, start: Command, wanted: Iterable[str]) -> bool:
        outcomes: list[bool] = []
        for word in wanted:
            outcomes.append(self._call((*start, word)))
            if outcomes[-_MOST_FAILURES:] == [False] * _MOST_FAILURES:
                break
        return all(outcomes)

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
        differs = (
            f"it was installed by {tool} {wanted}, and PATH has {f'{tool} {found}' if found else 'none'}"
        )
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
        files = (*python.requirement_files(project), *(join(project, name) for name in _NAME_ADDRESSES))
        found = (match[0] for path in files for match in URL.finditer(read_text(path, LONGEST)))
        return {stored: address for address in found if (stored := without_secrets(address)) != address}
