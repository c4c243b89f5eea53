"""Run recipes, lay the saved files over what they make, and compare that with what went."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from hygiene_tui.actions.ownership import handing_over
from hygiene_tui.actions.remove import remove_own_folder
from hygiene_tui.actions.shelving.lay_over import is_folder
from hygiene_tui.actions.shelving.recipe_runner import Command, RecipeRunner
from hygiene_tui.actions.shelving.saved_scratch import SavedScratch, opened
from hygiene_tui.actions.shelving.workshop import RestoreSource
from hygiene_tui.core import words
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.paths import join, name_of, within
from hygiene_tui.core.saving import Recipe
from hygiene_tui.system.recipes import node, python
from hygiene_tui.system.recipes.layouts import layout_of

Job = Sequence[tuple[RestoreSource, Recipe]]  # the folders that one run of the same commands makes


@dataclass(frozen=True, slots=True)
class Rebuilt:
    path: str
    problem: str = ""  # what differs from the folder that went, or why it failed
    notes: tuple[str, ...] = ()
    is_compared: bool = True  # false for packages of which there is no list


def jobs_of(sources: Sequence[RestoreSource]) -> list[Job]:
    """Return the work in order: installs before builds. One install serves a whole workspace."""
    jobs: dict[object, list[tuple[RestoreSource, Recipe]]] = {}
    for source in sources:
        for recipe in source.recipes:
            jobs.setdefault(job_key(recipe), []).append((source, recipe))
    for job in jobs.values():  # the first recipe runs, and a workspace's top knows best how it was installed
        job.sort(key=lambda part: part[1].path != join(part[1].folder, "node_modules"))
    return sorted(jobs.values(), key=lambda job: (not is_install(job[0][1]), job[0][1].folder))


def job_key(recipe: Recipe) -> tuple[str, str | tuple[Command, ...]]:
    """Return what is equal for the recipes that one run serves."""
    return recipe.folder, recipe.tool if recipe.tool in node.PROGRAMS else recipe.commands


def is_install(recipe: Recipe) -> bool:
    is_fetch = any({"install", "deps.get"} & set(command[1:2]) for command in recipe.commands)
    return is_fetch or layout_of(recipe).read is not None


def commands_for(job: Job) -> tuple[tuple[Command, ...], tuple[Command, ...]]:
    """Return the commands and their fallback. Raises HygieneError if they cannot run, or could do harm."""
    recipe, own = job[0][1], {recipe.path for _, recipe in job}
    if not os.path.isdir(recipe.folder):
        raise HygieneError(f"its recipe runs in {recipe.folder}, which is gone")
    is_node = recipe.tool in node.PROGRAMS or name_of(recipe.path) == "node_modules"
    others = [path for path in node.workspace_folders(recipe.folder) if path not in own] if is_node else []
    if not others:
        return recipe.commands, recipe.fallback
    if (commands := node.gentle_commands(recipe, others)) is None:
        raise HygieneError(
            f"the install could undo changes in {words.some(others)}; run it yourself, and then "
            "`hygiene restore` without --rebuild lays the saved files over it"
        )
    return commands, ()


def rebuild(job: Job, tell: Callable[[str], object], is_stopped: Callable[[], bool]) -> list[Rebuilt]:
    """Return one result for each folder. `tell` hears each command first. Nothing of a person's is lost."""
    try:
        commands, fallback = commands_for(job)
        with ExitStack() as stack:
            trees = {path for _, recipe in job for path in (recipe.folder, recipe.path)}
            hand_over = stack.enter_context(handing_over(*trees))
            folders = [stack.enter_context(opened(source, recipe)) for source, recipe in job]
            for folder in folders:
                folder.saved()  # a damaged shelf is found before anything moves
            options = folders[0].layout.options(folders[0].saved())
            runner = RecipeRunner(folders[0].recipe, options, tell, is_stopped, hand_over)
            try:
                succeeded = _make(folders, runner, commands, fallback, is_stopped)
            finally:
                for folder in folders:
                    folder.release()
            results = [_judge(folder, runner, succeeded, is_stopped()) for folder in folders]
            for folder in folders:
                if folder.versions and not any(result.problem for result in results):
                    folder.lay_ledgers()
                folder.claim_for_tox()
            return results
    except HygieneError as error:
        return [Rebuilt(recipe.path, str(error)) for _, recipe in job]


def _make(
    folders: Sequence[SavedScratch],
    runner: RecipeRunner,
    commands: Sequence[Command],
    fallback: Sequence[Command],
    is_stopped: Callable[[], bool],
) -> bool:
    """Return whether the commands, or else their fallback, and all that completed them succeeded."""
    first = folders[0]
    on_shelf = set(first.packages_in(first.saved()).whole).difference(python.SEEDS)
    for folder in folders:
        if folder.layout.builds_in_place:
            folder.put_back(keeps_times=True)  # so that the build sees which of them are stale
        else:
            folder.hold()
    if succeeded := runner.run(commands[:1], without=on_shelf):
        for folder in folders:
            folder.lay_settings()
        succeeded = runner.run(commands[1:], without=on_shelf)
    for folder in folders:
        if is_stopped() and is_folder(folder.path) and not folder.layout.builds_in_place:
            remove_own_folder(folder.path)  # half an install would pass for a whole one
        _lay(folder)
    is_incomplete = not first.versions or any(_absent_packages(folder) for folder in folders)
    if fallback and not succeeded and is_incomplete and not is_stopped():
        succeeded = runner.run(fallback)
        for folder in folders:
            _lay(folder)
    for folder in folders:
        if (missing := _missing_files(folder)) and (succeeded or folder.layout.read):
            for command in folder.layout.complete(folder.recipe, missing):
                succeeded &= runner.run([command])
            if folder.layout.read:  # a script has to see the edits, and may then write over them
                _lay(folder)
    return succeeded


def _lay(folder: SavedScratch) -> None:
    if is_folder(folder.path):
        folder.lay_over_rebuilt()
    else:
        folder.put_back()


def _judge(folder: SavedScratch, runner: RecipeRunner, succeeded: bool, is_stopped: bool) -> Rebuilt:
    """A list of packages decides, whatever the tool's exit status. A build must succeed as well."""
    notes, problems = [*runner.notes, *folder.notes()], list(_differences(folder))
    if is_stopped:
        return Rebuilt(folder.path, "it was stopped", tuple(notes))
    if not succeeded and (problems or not folder.versions):
        problems += runner.errors[-1:]
    now, was = folder.packages_in(folder.path).versions.get("pip"), folder.versions.get("pip")
    if now and was and now != was:
        notes.append(f"pip in {folder.path} is {now} and was {was}")
    is_compared = bool(folder.recipe.packages or folder.recipe.is_empty) or not folder.layout.read
    if not (is_compared or problems):
        notes.append(f"{folder.path} was not compared with what went, as no list of its packages is stored")
        if folder.recipe.tool in node.PROGRAMS and (names := node.with_scripts(folder.path)):
            notes.append(f"the install scripts of {words.some(names)} were not run")
    return Rebuilt(folder.path, "; ".join(problems), tuple(notes), is_compared)


def _absent_packages(folder: SavedScratch) -> list[str]:
    return sorted(folder.versions.keys() - folder.packages_in(folder.path).versions.keys())


def _missing_files(folder: SavedScratch) -> list[str]:
    """Return what a build or an install script had made, and is not there."""
    now = folder.packages_in(folder.path)
    made = (name for name, version in folder.recipe.packages.items() if not version)
    return [
        name
        for name in made
        if within(path := join(folder.top, name), folder.path) and not os.path.lexists(path)
        if now.versions.get(now.owner(name)) == folder.versions.get(now.owner(name))
    ]


def _differences(folder: SavedScratch) -> Iterator[str]:
    was = folder.versions
    now = folder.packages_in(folder.path).versions if was else {}
    # An environment's own pip is whichever its maker has.
    kept = (name for name in was if name in now and not (name == "pip" and folder.layout.inside))
    changed = [f"{name} is {now[name]} and was {was[name]}" for name in kept if now[name] != was[name]]
    missing = [*(f"{name} {was[name]}" for name in was if name not in now), *_missing_files(folder)]
    if changed:
        yield words.some(changed)
    if missing:
        yield f"it lacks {words.some(missing)}"
    if added := [f"{name} {now[name]}" for name in now if name not in was]:
        yield f"it did not have {words.some(added)} before"
