"""The files that `hygiene init` offers to write or add to: the configuration, and a project's own."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from hygiene_tui.core.config.values import Places
from hygiene_tui.core.errors import HygieneError, cause
from hygiene_tui.core.paths import join, within
from hygiene_tui.core.roots import RootKind
from hygiene_tui.core.tools.agents import INSTRUCTION_FILES
from hygiene_tui.engine.discovery import likely_roots
from hygiene_tui.features.init import manifests
from hygiene_tui.features.settings import as_configured
from hygiene_tui.harness.handoff.project import EXAMPLES, FILE, handoff_setting
from hygiene_tui.harness.handoff.stray import scratch_rule
from hygiene_tui.store.files import make_folder, write_atomically
from hygiene_tui.system import host
from hygiene_tui.system.git import git_files
from hygiene_tui.system.git.git_command import Git, GitError
from hygiene_tui.system.places import read_places, shared_folders
from hygiene_tui.system.volumes import read_mounts

# The others are in folders that a home folder has too.
_TOP_LEVEL_INSTRUCTIONS = tuple(name for name in INSTRUCTION_FILES if "/" not in name)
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
_IGNORES = ("__pycache__/", "*.egg-info/", ".venv/", "node_modules/", "/build/", "/dist/", "/target/")
_CONFIG = """\
# `hygiene purge --dry-run` shows what this file would have deleted.
# The agent tools' own folders are found without it.
version = 1

# Nothing that matches, or holds a match, is ever deleted.
# protect = ["~/agent-output/launch-*"]

# [thresholds]
# low = "100GB"
# critical = "50GB"

# On a low disk, delete scratch that is wholly proven to come back, until the disk is green.
# [guard]
# reclaim = true
# min_idle = "1h"

# kind = "tasks": scratch in each child folder goes after 7 idle days; evidence stays.
#                 Archives over 50 MB go too, for good, if the root has archives = true.
# kind = "repos": only clean worktrees go, after 14 idle days; branches stay.
# kind = "temp":  each child goes whole after 2 idle days.
# kind = "logs":  each log file goes after 30 days.
"""


@dataclass(frozen=True, slots=True)
class SetupOffer:
    path: str
    text: str
    appends: bool = False
    in_project: bool = True
    present: bool = False  # there is one already, and it stays


def offers(folder: str, config_file: str | None) -> list[SetupOffer]:
    """Return the configuration, and the files for the project around the folder, if there is one."""
    path = config_path(config_file)
    present = os.path.lexists(path)
    text = "" if present else configuration(proposed_roots(read_places()))
    return [SetupOffer(path, text, in_project=False, present=present), *for_project(folder)]


def config_path(named: str | None) -> str:
    return os.path.abspath(os.path.expanduser(named)) if named else read_places().config_file


def for_project(folder: str) -> list[SetupOffer]:
    top = folder if _is_project(folder) else git_files.checkout_around(folder)
    if not top or top in shared_folders(read_places()):
        return []
    return [*_instructions(top), *_for_handoff(top)]


def accept(offer: SetupOffer) -> None:
    """Write the offer whole or not at all. Raises HygieneError."""
    if not offer.appends and os.path.lexists(offer.path):
        raise HygieneError(f"{offer.path} has appeared meanwhile, and stays as it is; run the command again")
    try:
        make_folder(os.path.dirname(offer.path), 0o777)
        before = Path(offer.path).read_bytes() if offer.appends else b""
        write_atomically(offer.path, before + os.fsencode(offer.text), 0o666, durable=True)
    except OSError as error:
        raise HygieneError(f"cannot write {offer.path}: {cause(error)}") from None


def _is_project(folder: str) -> bool:
    return any(
        os.path.lexists(join(folder, name)) for name in (*manifests.MANIFESTS, *_TOP_LEVEL_INSTRUCTIONS)
    )


def proposed_roots(places: Places) -> dict[str, RootKind]:
    """Return the likely roots, by path as the configuration spells it."""
    kinds = likely_roots(places, read_mounts().paths)
    return {as_configured(path, places.home): kind for path, kind in kinds.items() if path.isprintable()}


def _for_handoff(top: str) -> Iterator[SetupOffer]:
    """Yield the project file, and whatever else a first handoff would miss."""
    if os.path.lexists(file := join(top, FILE)):
        yield SetupOffer(file, "", present=True)
        return
    progress = manifests.guess_progress_file(top)
    settings = manifests.guess_commands(top) | {"progress": progress or "PROGRESS.md"}
    if git_files.is_checkout(top) and not os.path.lexists(ignores := join(top, ".gitignore")):
        with suppress(GitError):
            yield SetupOffer(ignores, _gitignore(top))
    if not progress:
        yield SetupOffer(join(top, settings["progress"]), PROGRESS)
    yield SetupOffer(file, _project_file(settings))  # last, since it marks the project as set up


def _gitignore(top: str) -> str:
    """Return the usual patterns, less those that would hide sources. Raises GitError."""
    git = Git(top)

    def hides_sources(pattern: str) -> bool:
        unknown = (
            pattern.startswith("/") and os.path.isdir(top + pattern) and not scratch_rule(top + pattern[:-1])
        )
        return unknown or bool(git.run("ls-files", "--cached", "--ignored", f"--exclude={pattern}"))

    patterns = (f"{pattern}\n" for pattern in _IGNORES if not hides_sources(pattern))
    return "# Scratch: a command builds these again.\n" + "".join(patterns)


def _instructions(top: str) -> Iterator[SetupOffer]:
    """Yield our section for each instruction file, or for a new AGENTS.md if there is none.

    Two names for one file get it once. A link out of the project, or a file in UTF-16, is left alone.
    """
    paths = [join(top, name) for name in INSTRUCTION_FILES]
    if not any(map(os.path.lexists, paths)):
        yield SetupOffer(paths[0], BUDGET)
    for path in dict.fromkeys(map(os.path.realpath, filter(os.path.isfile, paths))):
        if within(path, top) and "\0" not in (text := host.read_text(path, 10**8)):
            yield _addition(path, text)


def _addition(path: str, text: str) -> SetupOffer:
    has_budget = BUDGET_TITLE.lower() in text.lower()
    if has_budget and "hygiene handoff" in text:
        return SetupOffer(path, "", present=True)
    section = f"## Handoff\n\n{HANDOFF_RULE}" if has_budget else BUDGET
    addition = section
    if text:  # a blank line comes between
        addition = ("\n" if text.endswith("\n") else "\n\n") + section
    return SetupOffer(path, addition.replace("\n", "\r\n") if "\r\n" in text else addition, appends=True)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def configuration(roots: Mapping[str, str]) -> str:
    tables = [
        f"\n[[roots]]\npath = {_quoted(path)}\nkind = {_quoted(kind)}\n" for path, kind in roots.items()
    ]
    return _CONFIG + ("".join(tables) or '\n# [[roots]]\n# path = "~/agent-output"\n# kind = "tasks"\n')


def _project_file(found: Mapping[str, str]) -> str:
    """Return a project file. A project whose build or tests are known needs no other build or start."""

    def line(name: str) -> str:
        if name in found:
            return handoff_setting(name, found[name])
        known = name != "tests" and not found.keys().isdisjoint(("build", "tests", "startup"))
        return f"{name} = false" if known else f"# {handoff_setting(name)}"

    head = "# What `hygiene handoff` runs. Set all four; false means that a check does not apply.\n"
    return head + "version = 1\n\n[handoff]\n" + "".join(f"{line(name)}\n" for name in EXAMPLES)
