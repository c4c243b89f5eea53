"""What goes to a shelf before an item is removed, and how the rest is made again."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Recipe:
    """The commands that make a scratch folder again, as read from the folder itself."""

    path: str  # what they make
    folder: str  # where they run
    commands: tuple[tuple[str, ...], ...]  # in order, and through no shell
    records: tuple[str, ...] = ()  # globs below `path`: the files in which the tool describes its work
    inputs: tuple[str, ...] = ()  # the files and folders on this machine that the commands read
    fallback: tuple[tuple[str, ...], ...] = ()  # the commands to try if one of the first fails
    is_empty: bool = False  # the folder had nothing installed, as when only its saved files were back


@dataclass(frozen=True, slots=True, kw_only=True)
class Saving:
    """The part of an item that is not proven to come back. Only a recheck fills in the paths and recipes."""

    size: int = 0  # what is saved, before compression
    on_its_disk: bool = True  # the shelf takes room where the item was
    lost: int = 0  # bytes that are neither proven nor saved
    paths: tuple[str, ...] = ()  # the files and links to save, and folders to save with all that is in them
    scratch: tuple[str, ...] = ()  # folders of which only the `paths` that lie in them are saved
    twin: str = ""  # a checkout that stays: a file that it has too is copied back from there
    recipes: tuple[Recipe, ...] = ()
    lesser: "Saving | None" = None  # what is saved if a person declines a checkout's big ignored files
    declined: bool = False  # this is such a lesser saving

    @property
    def cost(self) -> int:
        """The bytes that the item's own disk does not get back."""
        return self.size if self.on_its_disk else 0


NOTHING_TO_SAVE = Saving()
