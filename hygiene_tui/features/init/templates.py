"""The texts that `hygiene init` proposes."""

import json
from collections.abc import Mapping

BUDGET_TITLE = "## Disk budget"
BUDGET = f"""{BUDGET_TITLE}

- **Evidence** is what shows that the work was done: reports, logs, JSON, screenshots, traces. Keep it.
  **Scratch** is whatever a command can build again: dependencies, build output, database copies.
  Delete it, and never archive it.
- Use one checkout or worktree for each task, and reuse it.
- "Clean" means a clean build in the same checkout. It never means another clone.
- To compare, hold one baseline and one candidate. A new candidate replaces the old one.
- Before writing 10 GB or more, run `hygiene preflight --need SIZE`, and stop if it fails.
- Each iteration deletes its own scratch before the next begins. `hygiene run -- CMD` does that for you.
- Delete a database copy as soon as the task that needed it is done.
"""

_CONFIG = """\
# `hygiene purge --dry-run` shows what this file would have deleted.
# The agent tools' own folders are found without it.
version = 1

# Nothing that matches, or holds a match, is ever deleted.
# protect = ["~/agent-output/launch-*"]

# [thresholds]
# low = "100GB"
# critical = "50GB"

# kind = "tasks": scratch in each child folder goes after 7 idle days; evidence stays.
# kind = "repos": only clean worktrees go, after 14 idle days; branches stay.
# kind = "temp":  each child goes whole after 2 idle days.
# kind = "logs":  each file goes after 30 days.
"""
_EXAMPLES = {"build": "make", "tests": "make test", "startup": "make run", "progress": "PROGRESS.md"}


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def configuration(roots: Mapping[str, str]) -> str:
    tables = [
        f"\n[[roots]]\npath = {_quoted(path)}\nkind = {_quoted(kind)}\n" for path, kind in roots.items()
    ]
    return _CONFIG + ("".join(tables) or '\n# [[roots]]\n# path = "~/agent-output"\n# kind = "tasks"\n')


def handoff_setting(name: str, value: str = "") -> str:
    return f"{name} = {_quoted(value or _EXAMPLES[name])}"


def project_file(found: Mapping[str, str]) -> str:
    lines = (
        handoff_setting(name, found[name]) if name in found else f"# {handoff_setting(name)}"
        for name in _EXAMPLES
    )
    head = (
        "# What `hygiene handoff` runs. It is not clean until all four are set.\nversion = 1\n\n[handoff]\n"
    )
    return head + "".join(f"{line}\n" for line in lines)
