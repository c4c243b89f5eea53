"""What names a path, and so would miss it."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Link:
    """A path that needs another: a symbolic link, an editable install, or a clone's borrowed objects."""

    source: str
    target: str
    among_packages: bool = False  # a package manager made it
    borrows_objects: bool = False
    is_input: bool = False  # the source is rebuilt from the target, so it counts even if the source goes
