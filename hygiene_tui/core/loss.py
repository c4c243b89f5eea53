"""What deleting an item costs its owner: one table gives a plan its order, and the screens their groups."""

from enum import IntEnum, StrEnum


class LossCategory(StrEnum):
    """The group that an item is shown in, the least costly first. The journal stores these values."""

    singular: str
    plural: str  # empty if it is regular
    loses: str  # completes "you lose ..."

    def __new__(cls, value: str, singular: str = "", plural: str = "", loses: str = "") -> "LossCategory":
        category = str.__new__(cls, value)
        category._value_ = value
        category.singular, category.plural, category.loses = singular, plural, loses
        return category

    FINISHED = "finished", "finished worktree", "", "nothing"
    DEPENDENCIES = "dependencies", "dependency or build folder", "", "a reinstall or a rebuild"
    CACHES = "caches", "cache", "", "a download"
    BUILD_CACHE = "build-cache", "build cache", "parts of the build cache", "a slower build"
    CHECKOUTS = "checkouts", "clean worktree or clone", "clean worktrees or clones", "nothing; commits stay"
    LOGS = "logs", "log", "", "them, for good"
    SCRATCH = "scratch", "temp folder or copy", "temp folders or copies", "them, for good"
    IMAGES = "images", "untagged image", "", "them, for good"
    TRANSCRIPTS = "transcripts", "transcript", "", "them, for good"
    DOUBTFUL = "doubtful", "item to review", "items to review", "what each reason says"

    @property
    def is_for_good(self) -> bool:
        return self in (
            LossCategory.LOGS,
            LossCategory.SCRATCH,
            LossCategory.IMAGES,
            LossCategory.TRANSCRIPTS,
        )


class Loss(IntEnum):
    """What deleting an item early costs. A plan takes the lowest rank first; `category` is what is shown."""

    category: LossCategory

    def __new__(cls, rank: int, category: LossCategory = LossCategory.DOUBTFUL) -> "Loss":
        loss = int.__new__(cls, rank)
        loss._value_, loss.category = rank, category
        return loss

    LEAK = 1, LossCategory.CACHES  # what a tool failed to clean up
    MERGED_WORKTREE = 2, LossCategory.FINISHED
    CACHE = 3, LossCategory.CACHES
    DEPENDENCIES = 4, LossCategory.DEPENDENCIES  # of a task or a worktree
    LOG = 5, LossCategory.LOGS
    CHECKOUT = 6, LossCategory.CHECKOUTS  # a clean worktree that is not merged, or a second clone
    MAIN_DEPENDENCIES = 7, LossCategory.DEPENDENCIES  # of a main checkout
    PACKAGE_CACHE = 8, LossCategory.CACHES  # without it, installs can no longer be checked for edits
