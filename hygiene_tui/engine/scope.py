"""Decide what a command scans: its arguments, the configuration and the presets, as one list of roots."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from hygiene_tui.core.config.values import Config, Places
from hygiene_tui.core.errors import HygieneError, UsageError, cause
from hygiene_tui.core.facts.runs import Run, RunState
from hygiene_tui.core.facts.world import AS_CONFIGURED, AgeLimit
from hygiene_tui.core.paths import within
from hygiene_tui.core.policy.overlap import distinct
from hygiene_tui.core.roots import Ownership, Root, RootContents, runs_root
from hygiene_tui.store import settings
from hygiene_tui.system import host
from hygiene_tui.system import places as folders
from hygiene_tui.system.machine import Machine
from hygiene_tui.system.path_aliases import PathAliases, real_path
from hygiene_tui.system.volumes import read_mounts


@dataclass(frozen=True, slots=True)
class Scope:
    """The configuration and the environment's folders, as one command sees them."""

    config: Config
    places: Places
    config_file: str
    has_root_arguments: bool = False  # those replace every other root
    discovers: bool = False  # presets and the current repository
    shows_runs: bool = False  # even beside ROOT arguments
    private: tuple[str, ...] = ()  # folders that macOS guards, and in which no root is declared
    problem: str = ""  # why `protect` may not cover all that it should
    machine: Machine = field(default_factory=Machine, compare=False)


def read_scope(roots: Sequence[str] = (), config_file: str | None = None) -> Scope:
    places = folders.read_places()
    file = os.path.abspath(os.path.expanduser(config_file)) if config_file is not None else places.config_file
    try:
        config = host.call_with_timeout(
            lambda: settings.load_config(file, places.env, config_file is not None)
        )
    except TimeoutError as error:
        raise HygieneError(f"cannot read {file}: {error}") from None
    if roots:
        config = replace(config, roots=tuple(Root(existing_folder(path)) for path in roots))
    private = () if host.LINUX else folders.private_folders(_resolved(root.path) for root in config.roots)
    problem = ""
    if config.protect:
        try:
            config = replace(config, protect=PathAliases(read_mounts(), private).of_globs(config.protect))
        except TimeoutError as error:
            problem = f"cannot tell what `protect` covers: {cause(error)}"
    discovers = not roots and config_file is None
    return Scope(
        config,
        places,
        file,
        has_root_arguments=bool(roots),
        discovers=discovers,
        private=private,
        problem=problem,
    )


def bare_scope() -> Scope:
    """Return a scope without reading the configuration, for work that a broken one must not stop."""
    places = folders.read_places()
    return Scope(Config(), places, places.config_file)


def existing_folder(path: str) -> str:
    def resolve() -> str:
        real = real_path(os.path.expanduser(path))
        os.scandir(real).close()
        return real

    if not path:
        raise UsageError("a folder's name is empty; is a variable unset?")
    try:
        return host.call_with_timeout(resolve)
    except FileNotFoundError:
        raise UsageError(f"{path} does not exist; name a folder, or see --help") from None
    except NotADirectoryError:
        raise UsageError(f"{path} is a file; name a folder") from None
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read {path}: {cause(error)}; name a folder that you may list") from None


def _resolved(path: str) -> str:
    """Return the real path, or the path as it is spelt if its disk gives no answer."""
    try:
        return host.call_with_timeout(lambda: real_path(path), key=f"resolve {path}")
    except OSError:
        return path


def protected_paths(scope: Scope, paths: Sequence[str]) -> tuple[str, ...]:
    """Return the paths, and every other path that leads to what they hold.

    Raises HygieneError if these, or those that `protect` names, could not be resolved.
    """
    if scope.problem:
        raise HygieneError(scope.problem)
    try:
        return PathAliases(read_mounts(), scope.private).of_folders(paths) if paths else ()
    except TimeoutError as error:
        raise HygieneError(f"cannot tell what you have protected: {cause(error)}") from None


def declared_roots(scope: Scope) -> list[Root]:
    return as_declared(scope, scope.config.roots)


def as_declared(scope: Scope, written: Sequence[Root]) -> list[Root]:
    """Return the roots with their real paths. One that is a shared folder is only watched."""
    if not written:
        return []
    shared = folders.shared_folders(scope.places)
    roots = [replace(root, path=_resolved(root.path)) for root in written]
    reason = "its root is a shared folder; name a narrower one to purge unattended"
    return [
        replace(root, ownership=Ownership.WATCHED, review_reason=reason)
        if root.path in shared and not _is_narrowed(root)
        else root
        for root in roots
    ]


def _is_narrowed(root: Root) -> bool:
    """Whether the root's `match` names particular children. A pattern of wildcards alone does not."""
    return bool(root.match) and all(re.sub(r"\[.*?\]|[*?.]", "", glob) for glob in root.match)


def every_root(
    scope: Scope, discovered: Sequence[Root], runs: Sequence[Run], age_limit: AgeLimit = AS_CONFIGURED
) -> tuple[Root, ...]:
    """Return the declared roots, the discovered ones, and those of the kinds and of the runs."""
    roots = declared_roots(scope)
    declared = {root.path for root in roots if not root.watched and not root.match}
    for root in discovered:
        # A person who has declared a tool's folder has said that its contents may go unattended.
        roots.append(replace(root, review_reason="") if root.path in declared and not root.watched else root)
    roots += (root for root in roots_of_kinds(scope, age_limit) if not root.behaviour.is_service)
    if os.path.isdir(scope.places.runs):
        if not scope.has_root_arguments:
            roots.append(runs_root(scope.places.runs))
        elif scope.shows_runs:
            reason = "outside the roots that you named"
            roots.append(
                replace(runs_root(scope.places.runs), ownership=Ownership.WATCHED, review_reason=reason)
            )
    if not scope.has_root_arguments:
        owned = [root.path for root in roots if root.behaviour.is_throwaway and not root.is_partial]
        strays = (run for run in runs if not any(within(run.folder, path) for path in owned))
        roots += (
            runs_root(run.folder, RootContents.ONE_TASK)
            for run in strays
            if run.state is not RunState.ENDING and os.path.isdir(run.folder)
        )
    return distinct(root for root in roots if scope.machine.reaches(root.path))


def roots_of_kinds(scope: Scope, age_limit: AgeLimit = AS_CONFIGURED) -> list[Root]:
    """Return the roots that the kinds ask for. ROOT arguments replace those too."""
    from hygiene_tui.kinds.table import KINDS  # not needed for the first frame

    if scope.has_root_arguments:
        return []
    return [
        root for kind in KINDS for root in kind.roots(scope.places, scope.config, scope.discovers, age_limit)
    ]
