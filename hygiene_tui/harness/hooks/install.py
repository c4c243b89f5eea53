"""Add our hooks to an agent tool's settings, or remove them. A `HookChange` is shown first, then applied."""

import json
import os
import re
import shlex
import shutil
import sys
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

from hygiene_tui.actions.remove import remove_own_file
from hygiene_tui.core.errors import HygieneError, cause
from hygiene_tui.core.tools.agents import AGENTS, HOOKS
from hygiene_tui.harness.hooks.events import BRAKE, CONFIG, ENTRY, GATE, STOP_LEFTOVERS, HookEvent
from hygiene_tui.store.files import DAMAGE, make_folder, write_atomically
from hygiene_tui.system import host

_PLUGIN_MARK = "// Written by `hygiene hook install`"
_ONLY_STATUS_2 = '"$@"; [ $? -ne 2 ] || exit 2'  # any other status is 0, also once hygiene is uninstalled
_BOM = "\ufeff"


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
        lines = [f"- {line}" for line in old if line not in new]
        lines += [f"  {line}" if line in old else f"+ {line}" for line in new]
        return "\n".join(lines)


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
                settings = parse(host.read_bytes(path).decode("utf-8-sig"))
                if reduce(getitem, key.split("."), settings) is off:
                    yield f"{AGENTS[tool].name} skips our hooks while {key} is {json.dumps(off)} in {path}"


def our_lines(tool: str, text: str) -> list[str]:
    """Return a line for each of our hooks in the text of a tool's hook file."""
    if not HOOKS[tool].plugin:
        return [f"{event}: {command}" for event, command in _our_commands(text).items()]
    values = [line for line in text.splitlines() if line.startswith(("const PROGRAM", "const FLAGS"))]
    return ["a plugin that calls hygiene as a session starts, idles and ends", *values] if values else []


def installation(
    tool: str, gate: bool = False, stop_leftovers: bool = False, config: str = "", brake: bool = False
) -> HookChange:
    """Return the change that leaves the tool with exactly these hooks. Raises HygieneError."""
    # -E and -P: the project that the agent stands in must not decide what Python imports.
    program = [os.path.abspath(sys.executable), "-E", "-P", *ENTRY]
    chosen = {GATE: gate, STOP_LEFTOVERS: stop_leftovers, BRAKE: brake}
    flags = [flag for flag, is_set in chosen.items() if is_set]
    if config:
        flags.append(CONFIG + config)
    path = hook_file(tool)
    before = _read(path)
    if HOOKS[tool].plugin:
        if before and not before.startswith(_PLUGIN_MARK):
            raise HygieneError(f"{path} is not ours, and stays as it is; rename it first")
        template = Path(__file__).with_name(HOOKS[tool].plugin).read_text()
        plugin = template.replace("__FLAGS__", json.dumps(flags))
        return HookChange(tool, path, before, plugin.replace("__PROGRAM__", json.dumps(program)))
    try:
        return HookChange(tool, path, before, _with_hooks(before, tool, program, flags))
    except ValueError as error:
        raise _unusable(path, error) from None


def removal(tool: str) -> HookChange:
    """Return the change that takes our hooks out, and the file if it held no more. Raises HygieneError."""
    path = hook_file(tool)
    before = _read(path)
    if HOOKS[tool].plugin:
        return HookChange(tool, path, before, "" if before.startswith(_PLUGIN_MARK) else before)
    try:
        after = _without_hooks(before) if "hygiene_tui" in before else before
    except ValueError as error:
        raise _unusable(path, error) from None
    emptied = after != before and after.strip() == "{}" and not os.path.islink(path)
    return HookChange(tool, path, before, "" if emptied else after)


def hook_offers(config: str = "") -> list[HookChange]:
    """Return plain hooks for each tool in use that has none of ours, and whose file we can edit."""
    offers = []
    for tool in tools_in_use():
        with suppress(HygieneError):
            if not removal(tool).needed:
                offers.append(installation(tool, config=config))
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
    return HygieneError(f"{path} stays as it is, since {error}; fix that, then run the command again")


# Editing the JSON settings of a tool that takes no plugin.


def _with_hooks(text: str, tool: str, program: Sequence[str], flags: Sequence[str]) -> str:
    """Return the settings with exactly our hooks for these flags. Raises ValueError for unusable text."""
    form = HOOKS[tool]

    def hook(event: HookEvent, seconds: int) -> dict[str, Any]:
        words = [*program, tool, event, *flags]
        if event in (HookEvent.TURN, HookEvent.COMMAND):
            command = shlex.join(["/bin/sh", "-c", _ONLY_STATUS_2, "hygiene", *words])
        else:
            command = f"{shlex.join(words)} || true"
        return {"type": "command", "command": command, "timeout": seconds * form.second}

    wanted = {"SessionStart": hook(HookEvent.START, 15), "SessionEnd": hook(HookEvent.END, 3)}
    if GATE in flags:
        wanted[form.turn_event] = hook(HookEvent.TURN, 15)
    if BRAKE in flags:
        wanted[form.context_event] = hook(HookEvent.AFTER_COMMAND, 15)
        wanted[form.command_event] = hook(HookEvent.COMMAND, 15)
    return _rewritten(text, wanted, dict.fromkeys((form.command_event, form.context_event), form.shell))


def _without_hooks(text: str) -> str:
    """Return the settings without our hooks. Raises ValueError for unusable text."""
    return _rewritten(text, {}, {})


def _our_commands(text: str) -> dict[str, str]:
    """Return our command for each event that has one. Raises ValueError for unusable text."""
    commands = {}
    for event, groups in _parse(text).get("hooks", {}).items():
        for group in _groups_with_our_hook(groups):
            for hook in filter(_is_ours, group["hooks"]):
                commands[event] = hook["command"]
    return commands


def _rewritten(text: str, wanted: dict[str, dict[str, Any]], matchers: dict[str, str]) -> str:
    """Return the settings with the `wanted` hooks as our only ones. Each event has groups of hooks.

    A hook of ours is replaced where it stands, since Codex trusts each by its position.
    """
    settings = _parse(text)
    events, missing = settings.get("hooks", {}), dict(wanted)
    for event, groups in list(events.items()):
        ours = _groups_with_our_hook(groups)
        for group in ours:
            hooks = (missing.pop(event, None) if _is_ours(hook) else hook for hook in group["hooks"])
            group["hooks"] = [hook for hook in hooks if hook is not None]
            if not group["hooks"]:
                groups[:] = [other for other in groups if other is not group]
        if ours and not groups:
            del events[event]
            if not events and not missing:
                del settings["hooks"]
    for event, hook in missing.items():
        groups = settings.setdefault("hooks", {}).setdefault(event, [])
        if not isinstance(groups, list):
            raise ValueError(f"its hooks.{event} is not a list")
        matcher = {"matcher": matchers[event]} if event in matchers else {}
        groups.append({**matcher, "hooks": [hook]})
    return text if settings == _parse(text) else _in_style_of(text, settings)


def _parse(text: str) -> dict[str, Any]:
    """Return the settings, which `_in_style_of` can write again as valid JSON. Raises ValueError."""
    try:
        settings = json.loads(text.encode().decode("utf-8-sig").rstrip() or "{}")
        json.dumps(settings, indent=2, allow_nan=False)
    except UnicodeError:
        raise ValueError("it is not UTF-8") from None
    except json.JSONDecodeError as error:
        raise ValueError(f"line {error.lineno} is not plain JSON (a comment would be lost)") from None
    except (ValueError, RecursionError):
        raise ValueError("it holds a number too big for JSON, or brackets nested too deep") from None
    if not isinstance(settings, dict) or not isinstance(settings.get("hooks", {}), dict):
        raise ValueError("it is not laid out as a settings file")
    return settings


def _in_style_of(text: str, settings: dict[str, Any]) -> str:
    """Return the settings as JSON with the text's indent, escapes, byte order mark and line endings."""
    indent = re.search(r"^[ \t]+(?=\")", text, re.MULTILINE)
    escaped = "\\u" in text and text.removeprefix(_BOM).isascii()
    new = json.dumps(settings, indent=indent[0] if indent else 2, ensure_ascii=escaped)
    new = new.encode(errors="backslashreplace").decode()  # half an emoji can only be an escape
    if text.startswith(_BOM):
        new = _BOM + new
    if text.endswith("\n") or not text:
        new += "\n"
    return new.replace("\n", "\r\n") if "\r\n" in text else new


def _groups_with_our_hook(groups: object) -> list[dict[str, Any]]:
    """Return those of an event's groups, passing over whatever is not laid out as a group."""
    if not isinstance(groups, list):
        return []
    usable = (group for group in groups if isinstance(group, dict) and isinstance(group.get("hooks"), list))
    return [group for group in usable if any(map(_is_ours, group["hooks"]))]


def _is_ours(hook: object) -> bool:
    return isinstance(hook, dict) and f" {' '.join(ENTRY)} " in str(hook.get("command"))
