"""Propose and make the changes to the agent tools' files that add or remove our hooks."""

import json
import os
import shutil
import sys
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from pathlib import Path

from hygiene_tui.actions.remove import remove_own_file
from hygiene_tui.core.errors import HygieneError, cause
from hygiene_tui.core.tools.agents import AGENTS, HOOKS
from hygiene_tui.harness.hooks import wiring
from hygiene_tui.store.files import DAMAGE, make_folder, write_atomically
from hygiene_tui.system import host

_PLUGIN_MARK = "// Written by `hygiene hook install`"


@dataclass(frozen=True, slots=True)
class HookChange:
    tool: str
    path: str
    before: str  # empty when there is no file
    after: str  # empty when the file is to go

    @property
    def name(self) -> str:
        return AGENTS[self.tool].name

    @property
    def needed(self) -> bool:
        return self.before != self.after

    @property
    def afterwards(self) -> str:
        """What the person must still do or know, if anything."""
        hooks = " ".join(our_lines(self.tool, self.after))
        return " ".join(note for flag, note in HOOKS[self.tool].notes if flag in hooks)

    @property
    def text(self) -> str:
        """Our lines that go (-) and come (+). Other settings can hold secrets, so none is shown."""
        old, new = our_lines(self.tool, self.before), our_lines(self.tool, self.after)
        gone = [f"- {line}" for line in old if line not in new]
        return "\n".join([*gone, *(f"{' ' if line in old else '+'} {line}" for line in new)])


def tools_in_use() -> list[str]:
    """Return the keys of the tools that have a settings folder here, or a program on the PATH."""
    return [key for key in HOOKS if os.path.isdir(_home(key)) or shutil.which(key)]


def hook_file(tool: str) -> str:
    return f"{_home(tool)}/{HOOKS[tool].file}"


def switched_off(tool: str) -> Iterator[str]:
    """Yield a sentence for each setting that keeps the tool from running our hooks, here or everywhere."""
    paths = (os.path.abspath(name.format(home=_home(tool))) for name in HOOKS[tool].settings)
    for path in dict.fromkeys(paths):
        parse = tomllib.loads if path.endswith(".toml") else json.loads
        for key, off in HOOKS[tool].off_when:
            with suppress(*DAMAGE):
                if reduce(getitem, key.split("."), parse(host.read_bytes(path).decode("utf-8-sig"))) is off:
                    yield f"{AGENTS[tool].name} skips our hooks while {key} is {json.dumps(off)} in {path}"


def our_lines(tool: str, text: str) -> list[str]:
    """Return a line for each of our hooks in the text of a tool's hook file."""
    if not HOOKS[tool].plugin:
        return [f"{event}: {command}" for event, command in wiring.our_commands(text).items()]
    values = [line for line in text.splitlines() if line.startswith(("const PROGRAM", "const FLAGS"))]
    return ["a plugin that calls hygiene as a session starts, idles and ends", *values] if values else []


def installation(
    tool: str, gate: bool = False, stop_leftovers: bool = False, config: str = "", brake: bool = False
) -> HookChange:
    """Return the change that leaves the tool with exactly these hooks. Raises HygieneError."""
    # -E and -P: the project that the agent stands in must not decide what Python imports.
    program = [os.path.abspath(sys.executable), "-E", "-P", *wiring.ENTRY]
    flags = [*([wiring.GATE] if gate else []), *([wiring.STOP_LEFTOVERS] if stop_leftovers else [])]
    flags += [wiring.BRAKE] if brake else []
    flags += [wiring.CONFIG + config] if config else []
    path = hook_file(tool)
    before = _read(path)
    if HOOKS[tool].plugin:
        if before and not before.startswith(_PLUGIN_MARK):
            raise HygieneError(f"{path} is not ours, and stays as it is; rename it first")
        template = Path(__file__).with_name(HOOKS[tool].plugin).read_text()
        plugin = template.replace("__FLAGS__", json.dumps(flags))
        return HookChange(tool, path, before, plugin.replace("__PROGRAM__", json.dumps(program)))
    try:
        return HookChange(tool, path, before, wiring.with_hooks(before, tool, program, flags))
    except ValueError as error:
        raise _unusable(path, error) from None


def removal(tool: str) -> HookChange:
    """Return the change that takes our hooks out, and the file if it held no more. Raises HygieneError."""
    path = hook_file(tool)
    before = _read(path)
    if HOOKS[tool].plugin:
        return HookChange(tool, path, before, "" if before.startswith(_PLUGIN_MARK) else before)
    try:
        after = wiring.without_hooks(before) if wiring.ENTRY[1] in before else before
    except ValueError as error:
        raise _unusable(path, error) from None
    emptied = after != before and after.strip() == "{}" and not os.path.islink(path)
    return HookChange(tool, path, before, "" if emptied else after)


def hook_offers(config: str = "") -> list[HookChange]:
    """Return plain hooks for each tool in use that has none of ours, and whose file we can edit."""
    offers = []
    for tool in tools_in_use():
        with suppress(HygieneError):
            offers += [] if removal(tool).needed else [installation(tool, config=config)]
    return offers


def apply(change: HookChange) -> None:
    """Write the change whole or not at all. A link stays a link. Raises HygieneError."""
    if _read(change.path) != change.before:
        raise HygieneError(f"{change.path} changed meanwhile, and stays as it is; run the command again")
    try:
        if change.after:
            make_folder(os.path.dirname(change.path), 0o777)
            write_atomically(change.path, change.after, durable=True)
        else:
            remove_own_file(change.path)
    except OSError as error:
        raise HygieneError(f"cannot write {change.path}: {cause(error)}") from None


def _home(key: str) -> str:
    return (HOOKS[key].home or AGENTS[key].home).find(os.path.expanduser("~"), os.environ)


def _read(path: str) -> str:
    if os.path.exists(path) and not os.path.isfile(path):
        raise HygieneError(f"{path} is not a file, and stays as it is; move it away first")
    try:
        return Path(path).read_bytes().decode(errors="surrogateescape")
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise HygieneError(f"cannot read {path}: {cause(error)}") from None


def _unusable(path: str, error: ValueError) -> HygieneError:
    return HygieneError(f"{path} stays as it is, since {error}; mend that, then run the command again")
