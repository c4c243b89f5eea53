"""The start of a session's first prompt. It is shown, and never stored."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from hygiene_tui.core.units import MB
from hygiene_tui.system import host

_LONGEST_TITLE = 120
_NOT_TYPED = ("<", "# AGENTS.md", "Caveat:")  # what a tool puts before the person's words


def title_in(transcript: str) -> str:
    """Return the start of the session's first prompt, if it can be read. It is shown, and never stored."""
    with suppress(OSError):
        return host.call_with_timeout(partial(_read_title, transcript), "titles")
    return ""


def _read_title(transcript: str) -> str:
    if not os.path.isfile(transcript):
        return ""
    for line in host.read_text(transcript, MB).split("\n"):
        with suppress(ValueError, AttributeError, TypeError, RecursionError):
            for text in _user_texts(line):
                typed = text.rpartition("</hook_context>")[2].strip()  # as Gemini CLI has it
                if typed and not typed.startswith(_NOT_TYPED):
                    return " ".join(typed[: 4 * _LONGEST_TITLE].split())[:_LONGEST_TITLE]
    return ""


def _user_texts(line: str) -> Iterator[str]:
    """Yield the texts in one line of a transcript, if it is a message from the user."""
    record = json.loads(line) if '"user"' in line else {}
    message = record.get("message") or record.get("payload") or record
    if "user" in (message.get("role"), message.get("type")) and not record.get("isMeta"):
        content = message.get("content", "")
        if isinstance(content, str):
            yield content
        else:
            yield from (block.get("text", "") for block in content)
