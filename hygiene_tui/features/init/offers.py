"""`hygiene init`: propose texts, and add them without touching what a person wrote."""

import os
from collections.abc import Iterator
from dataclasses import dataclass

from hygiene_tui.core.config.values import Places
from hygiene_tui.core.errors import HygieneError, cause
from hygiene_tui.core.paths import join, within
from hygiene_tui.core.tools.agents import INSTRUCTION_FILES
from hygiene_tui.engine.discovery import likely_roots
from hygiene_tui.features.handoff.project_file import FILE
from hygiene_tui.features.init import manifests, templates
from hygiene_tui.features.settings import as_configured
from hygiene_tui.system import host
from hygiene_tui.system.git import git_files
from hygiene_tui.system.places import read_places, shared_folders
from hygiene_tui.system.volumes import read_mounts

# The others are in folders that a home folder has too.
_TOP_LEVEL_INSTRUCTIONS = tuple(name for name in INSTRUCTION_FILES if "/" not in name)


@dataclass(frozen=True, slots=True)
class SetupOffer:
    path: str
    text: str
    appends: bool = False
    in_project: bool = True
    present: bool = False  # there is one already, and it stays


def offers(folder: str, config_file: str | None) -> list[SetupOffer]:
    """Return the configuration, and the files for the project around the folder, if there is one."""
    places = read_places()
    path = os.path.abspath(os.path.expanduser(config_file)) if config_file else places.config_file
    present = os.path.lexists(path)
    found = [
        SetupOffer(
            path,
            "" if present else templates.configuration(_likely_roots(places)),
            in_project=False,
            present=present,
        )
    ]
    top = folder if _is_project(folder) else git_files.checkout_around(folder)
    if top and top not in shared_folders(places):
        found += [*_instructions(top), *_for_handoff(top)]
    return found


def accept(offer: SetupOffer) -> None:
    try:
        os.makedirs(os.path.dirname(offer.path), exist_ok=True)
        with open(offer.path, "ab" if offer.appends else "xb") as file:
            file.write(offer.text.encode())
    except OSError as error:
        raise HygieneError(f"cannot write {offer.path}: {cause(error)}") from None


def _is_project(folder: str) -> bool:
    return any(
        os.path.lexists(join(folder, name)) for name in (*manifests.MANIFESTS, *_TOP_LEVEL_INSTRUCTIONS)
    )


def _likely_roots(places: Places) -> dict[str, str]:
    kinds = likely_roots(places, read_mounts().paths)
    return {as_configured(path, places.home): kind for path, kind in kinds.items() if path.isprintable()}


def _for_handoff(top: str) -> Iterator[SetupOffer]:
    """Yield the project file, and whatever else a first handoff would miss."""
    if os.path.lexists(file := join(top, FILE)):
        yield SetupOffer(file, "", present=True)
        return
    progress = manifests.guess_progress_file(top)
    settings = manifests.guess_commands(top) | {"progress": progress or "PROGRESS.md"}
    yield SetupOffer(file, templates.project_file(settings))
    if git_files.is_checkout(top) and not os.path.lexists(ignores := join(top, ".gitignore")):
        yield SetupOffer(ignores, templates.GITIGNORE)
    if not progress:
        yield SetupOffer(join(top, settings["progress"]), templates.PROGRESS)


def _instructions(top: str) -> Iterator[SetupOffer]:
    """Yield our section for each instruction file, or for a new AGENTS.md if there is none.

    Two names for one file get it once. A link out of the project is not followed.
    """
    paths = [join(top, name) for name in INSTRUCTION_FILES]
    if not any(map(os.path.lexists, paths)):
        yield SetupOffer(paths[0], templates.BUDGET)
    for path in dict.fromkeys(map(os.path.realpath, filter(os.path.isfile, paths))):
        if within(path, top):
            yield _addition(path, host.read_text(path, 10**8))


def _addition(path: str, text: str) -> SetupOffer:
    has_budget = templates.BUDGET_TITLE.lower() in text.lower()
    if has_budget and "hygiene handoff" in text:
        return SetupOffer(path, "", present=True)
    section = f"## Handoff\n\n{templates.HANDOFF_RULE}" if has_budget else templates.BUDGET
    addition = ("" if not text else "\n" if text.endswith("\n") else "\n\n") + section
    return SetupOffer(path, addition.replace("\n", "\r\n") if "\r\n" in text else addition, appends=True)
