"""What each agent tool's hook file looks like with our hooks in it, and without. Pure."""

import json
import re
import shlex
from collections.abc import Sequence
from enum import StrEnum
from typing import Any

from hygiene_tui.core.tools.agents import HOOKS

# Installed hooks hold these words, so every later release must answer to them.
ENTRY = ("-m", "hygiene_tui", "hook", "event")
GATE, STOP_LEFTOVERS, BRAKE, CONFIG = "--gate", "--stop-leftovers", "--brake", "--config="
_ONLY_STATUS_2 = '"$@"; [ $? -ne 2 ] || exit 2'  # also when hygiene has been uninstalled
_BOM = "\ufeff"


class HookEvent(StrEnum):
    START = "start"
    TURN = "turn"
    END = "end"
    COMMAND = "command"
    AFTER_COMMAND = "after-command"


def config_in(flags: Sequence[str]) -> str:
    return next((flag.removeprefix(CONFIG) for flag in flags if flag.startswith(CONFIG)), "")


def with_hooks(text: str, tool: str, program: Sequence[str], flags: Sequence[str]) -> str:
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


def without_hooks(text: str) -> str:
    """Return the settings without our hooks. Raises ValueError for unusable text."""
    return _rewritten(text, {}, {})


def our_commands(text: str) -> dict[str, str]:
    """Return our command for each event that has one. Raises ValueError for unusable text."""
    return {
        event: hook["command"]
        for event, groups in _parse(text).get("hooks", {}).items()
        for group in (groups if isinstance(groups, list) else ())
        for hook in _hooks_in(group)
        if _is_ours(hook)
    }


def _rewritten(text: str, wanted: dict[str, dict[str, Any]], matchers: dict[str, str]) -> str:
    """Return the settings with the `wanted` hooks as our only ones.

    A hook of ours is replaced where it stands, since Codex trusts each by its position.
    """
    settings = _parse(text)
    events, missing = settings.get("hooks", {}), dict(wanted)
    for event, groups in list(events.items()):
        ours = [group for group in groups if _has_ours(group)] if isinstance(groups, list) else []
        for group in ours:
            hooks = (missing.pop(event, None) if _is_ours(hook) else hook for hook in group["hooks"])
            group["hooks"] = [hook for hook in hooks if hook is not None]
            if not group["hooks"]:
                groups[:] = [each for each in groups if each is not group]
        if ours and not groups:
            del events[event]
            if not events and not missing:
                del settings["hooks"]
    for event, hook in missing.items():
        groups = settings.setdefault("hooks", {}).setdefault(event, [])
        if not isinstance(groups, list):
            raise ValueError(f"its hooks.{event} is not a list")
        groups.append(({"matcher": matchers[event]} if event in matchers else {}) | {"hooks": [hook]})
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
        raise ValueError("it does not have the shape of a settings file")
    return settings


def _in_style_of(text: str, settings: dict[str, Any]) -> str:
    indent = re.search(r"^[ \t]+(?=\")", text, re.MULTILINE)
    escaped = "\\u" in text and text.removeprefix(_BOM).isascii()
    new = json.dumps(settings, indent=indent[0] if indent else 2, ensure_ascii=escaped)
    new = new.encode(errors="backslashreplace").decode()  # half an emoji can only be an escape
    new = _BOM * text.startswith(_BOM) + new + "\n" * (text.endswith("\n") or not text)
    return new.replace("\n", "\r\n") if "\r\n" in text else new


def _hooks_in(group: object) -> list[Any]:
    hooks = group.get("hooks") if isinstance(group, dict) else None
    return hooks if isinstance(hooks, list) else []


def _has_ours(group: object) -> bool:
    return any(map(_is_ours, _hooks_in(group)))


def _is_ours(hook: object) -> bool:
    return isinstance(hook, dict) and f" {' '.join(ENTRY)} " in str(hook.get("command"))
