"""`hygiene init`: propose texts, and add them without touching what a person wrote."""

import os
from collections import Counter
from dataclasses import dataclass

from hygiene_tui.core.config.values import Places, RootKind
from hygiene_tui.core.errors import HygieneError, cause
from hygiene_tui.core.paths import join, relative
from hygiene_tui.features.handoff import project_file
from hygiene_tui.features.init import manifests, templates
from hygiene_tui.features.settings.edits import as_configured
from hygiene_tui.system import host
from hygiene_tui.system.git import git_files
from hygiene_tui.system.places import find_repositories, read_places, shared_folders
from hygiene_tui.system.volumes import read_mounts

# Only names that say an agent made them: a `tasks` root lets a purge delete unattended.
_TASK_ROOTS = (
    "agent-output",
    "agent-outputs",
    "agent-runs",
    "agent-tasks",
    "agent-work",
    "codex-output",
    "claude-output",
    "eval-runs",
)
_NOT_FOR_CODE = ("Desktop", "Documents", "Downloads", "go", "conductor")
_INSTRUCTIONS = ("AGENTS.md", "CLAUDE.md")


@dataclass(frozen=True, slots=True)
class Offer:
    path: str
    text: str
    appends: bool = False
    in_project: bool = True
    present: bool = False  # there is one already, and it stays


def offers(folder: str, config_file: str | None) -> list[Offer]:
    places = read_places()
    path = os.path.abspath(os.path.expanduser(config_file)) if config_file else places.config_file
    present = os.path.lexists(path)
    found = [
        Offer(
            path,
            "" if present else templates.configuration(_likely_roots(places)),
            in_project=False,
            present=present,
        )
    ]
    top = folder if _is_project(folder) else git_files.checkout_around(folder)
    if top and top not in shared_folders(places):
        file = join(top, project_file.FILE)
        found += [
            Offer(file, templates.project_file(manifests.guess_commands(top)), present=os.path.lexists(file)),
            _budget(top),
        ]
    return found


def accept(offer: Offer) -> None:
    try:
        os.makedirs(os.path.dirname(offer.path), exist_ok=True)
        with open(offer.path, "ab" if offer.appends else "xb") as file:
            file.write(offer.text.encode())
    except OSError as error:
        raise HygieneError(f"cannot write {offer.path}: {cause(error)}") from None


def _is_project(folder: str) -> bool:
    return any(os.path.lexists(join(folder, name)) for name in (*manifests.MANIFESTS, *_INSTRUCTIONS))


def _likely_roots(places: Places) -> dict[str, str]:
    home = places.home
    tasks = [
        path for top in (home, places.cache) for name in _TASK_ROOTS if os.path.isdir(path := join(top, name))
    ]
    repositories = find_repositories(home, read_mounts().paths)
    tops = Counter(relative(path, home).split("/")[0] for path in repositories)
    repos = [join(home, name) for name, _ in tops.most_common(8) if name not in _NOT_FOR_CODE]
    kinds = dict.fromkeys(repos, RootKind.REPOS) | dict.fromkeys(tasks, RootKind.TASKS)
    return {as_configured(path, home): kind for path, kind in kinds.items() if path.isprintable()}


def _budget(top: str) -> Offer:
    texts = {
        path: host.read_text(path, 10**8) for name in _INSTRUCTIONS if os.path.isfile(path := join(top, name))
    }
    for path, text in texts.items():
        if templates.BUDGET_TITLE.lower() in text.lower():
            return Offer(path, "", present=True)
    path, text = next(iter(texts.items()), (join(top, _INSTRUCTIONS[0]), ""))
    addition = ("" if not text else "\n" if text.endswith("\n") else "\n\n") + templates.BUDGET
    return Offer(path, addition.replace("\n", "\r\n") if "\r\n" in text else addition, appends=bool(texts))
