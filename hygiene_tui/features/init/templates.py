"""The texts that `hygiene init` proposes."""

import json
from collections.abc import Mapping

BUDGET_TITLE = "## Disk budget"
HANDOFF_RULE = (
    "- Before you end a session, update the progress file, and run `hygiene handoff` until it passes.\n"
)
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
{HANDOFF_RULE}"""
PROGRESS = """\
# Progress

Bring this file up to date before each `hygiene handoff`. Name the files that you delete.

## Done

## In progress

## Next
"""
GITIGNORE = """\
# Scratch: a command builds these again.
__pycache__/
*.egg-info/
.venv/
node_modules/
/build/
/dist/
/target/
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
    """Return a project file. A project whose build or tests are known needs no other build or start."""

    def line(name: str) -> str:
        if name in found:
            return handoff_setting(name, found[name])
        known = name != "tests" and not found.keys().isdisjoint(("build", "tests", "startup"))
        return f"{name} = false" if known else f"# {handoff_setting(name)}"

    head = "# What `hygiene handoff` runs. Set all four; false means that a check does not apply.\n"
    return head + "version = 1\n\n[handoff]\n" + "".join(f"{line(name)}\n" for name in _EXAMPLES)
