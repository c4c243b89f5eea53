"""References to a path from elsewhere, such as links and settings, which would break if it went."""

from collections.abc import Iterable
from dataclasses import dataclass

from hygiene_tui.core.paths import PathSet


@dataclass(frozen=True, slots=True)
class Link:
    """A path that needs another: a symbolic link, a setting, an editable install, or borrowed objects."""

    source: str
    target: str
    among_packages: bool = False  # a package manager made it
    borrows_objects: bool = False
    is_input: bool = False  # the source is rebuilt from the target, so it counts even if the source goes
    is_checked_against: bool = False  # without the target, edits of the source's packages cannot be found
    is_mention: bool = False  # the source's text names the target, or it names what runs with the target
    is_dependency: bool = False  # a manifest says that its project is built from the target
    while_worked_in: bool = False  # the source is a worktree, and needs the target only while it is used


@dataclass(frozen=True, slots=True)
class FailedProbe:
    """A search for references that gave no answer."""

    text: str
    folder: str = "/"  # what it could have protected


class References:
    """Links by their target, and the searches for more that failed."""

    def __init__(self, links: Iterable[Link] = (), failed: Iterable[FailedProbe] = ()) -> None:
        self.failed = tuple(failed)
        self._by_target: dict[str, list[Link]] = {}
        for link in links:
            self._by_target.setdefault(link.target, []).append(link)
        self._targets = PathSet(self._by_target)

    def into(self, path: str) -> list[Link]:
        """Return the links whose target is the path, or lies in it."""
        return [link for target in self._targets.below(path) for link in self._by_target[target]]
