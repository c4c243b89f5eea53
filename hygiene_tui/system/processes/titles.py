"""The start of a session's first prompt. It is shown, and never stored."""

import json
import os
from contextlib import suppress
from functools import partial

from hygiene_tui.core.units import MB
from hygiene_tui.system import host

_LONGEST = 120
_NOT_TYPED = ("<", "# AGENTS.md", "Caveat:")  # what a tool puts before the person's words


def title_in(transcript: str) -> str:
    """Return nothing if it has no prompt yet, or cannot be read."""
    with suppress(OSError):
        return host.call_with_timeout(partial(_read, transcript), "titles")
    return ""


def _read(transcript: str) -> str:
    for line in host.read_text(transcript, MB).split("\n") if os.path.isfile(transcript) else ():
        with suppress(ValueError, AttributeError, TypeError, RecursionError):
            record = json.loads(line) if '"user"' in line else {}
            message = record.get("message") or record.get("payload") or record
            if "user" in (message.get("role"), message.get("type")) and not record.get("isMeta"):
                content = message.get("content", "")
                for text in [content] if isinstance(content, str) else (it.get("text", "") for it in content):
                    typed = text.rpartition("</hook_context>")[2].strip()  # as Gemini CLI has it
                    if typed and not typed.startswith(_NOT_TYPED):
                        return " ".join(typed[: 4 * _LONGEST].split())[:_LONGEST]
    return ""
