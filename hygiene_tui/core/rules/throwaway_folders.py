"""The names of the folders in a home where people and agents put what they do not mean to keep."""

import re

# Only names that say an agent made them: `init` declares them, which lets a purge delete unattended.
TASK_ROOTS = (
    *("agent-output", "agent-outputs", "agent-runs", "agent-tasks", "agent-work"),
    *("codex-output", "claude-output", "eval-runs"),
)
_THROWAWAY = re.compile(
    r"scratch|te?mp|(?:agents?|claude|codex)[-_](?:outputs?|runs|tasks|scratch|te?mp)", re.IGNORECASE
)


def is_throwaway(name: str) -> bool:
    return name in TASK_ROOTS or bool(_THROWAWAY.fullmatch(name))
