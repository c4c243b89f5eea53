"""Protect a path, or add a root, as a person asks from the dashboard."""

from collections.abc import Collection
from dataclasses import replace

from hygiene_tui.core.errors import UsageError
from hygiene_tui.core.paths import relative, within
from hygiene_tui.core.roots import Root, RootKind
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.scope import existing_folder
from hygiene_tui.store import settings


def toggle_protection(context: Context, paths: Collection[str]) -> bool:
    """Protect the paths, or unprotect them if all are protected. Return whether they are protected now."""

    def toggled(old: tuple[str, ...]) -> tuple[str, ...]:
        if set(paths) <= set(old):
            return tuple(sorted(set(old) - set(paths)))
        return tuple(sorted({*old, *paths}))

    return set(paths) <= set(context.protected.update(toggled))


def as_configured(path: str, home: str) -> str:
    """Return the path as it is written in the configuration."""
    inside = f"~/{relative(path, home)}" if within(path, home) and path != home else path
    return inside.replace("$", "$$")


def add_root(context: Context, typed: str, kind: RootKind) -> str:
    """Save the root, add it to the scope, and return its real path. Raises UsageError."""
    scope = context.scope
    path = existing_folder(typed.strip())
    if not scope.machine.reaches(path):
        raise UsageError(f"it is outside {scope.machine.top}; name a folder under ~")
    if not path.isprintable():
        raise UsageError("its name cannot be saved as text; name it on the command line instead")
    saved = settings.load_config(scope.config_file, scope.places.env, required=False).roots
    # A second table for the same root would undo the settings of the first.
    root = next((root for root in saved if (root.path, root.kind, root.match) == (path, kind, ())), None)
    if not root:
        settings.add_root(scope.config_file, as_configured(path, scope.places.home), kind, scope.places.env)
    context.scope = replace(
        scope, config=replace(scope.config, roots=(*scope.config.roots, root or Root(path, kind)))
    )
    return path
