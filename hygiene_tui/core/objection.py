"""Objections: the reasons not to delete an item or signal a process, and the verdict that follows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum


class Code(StrEnum):
    """Each reason, with what it means and what would lift it.

    The values are released in JSON, and the manual's table of objections is made from this.
    """

    meaning: str
    remedy: str  # empty if there is no one step

    def __new__(cls, value: str, meaning: str = "", remedy: str = "") -> "Code":
        code = str.__new__(cls, value)
        code._value_, code.meaning, code.remedy = value, meaning, remedy
        return code

    # Use and age
    ACTIVE = (
        "active",
        "it was written in the last 10 minutes, or since its session ended",
        "wait until it is idle",
    )
    IN_USE = (
        "in-use",
        "a process, a container, a job or a live session uses it",
        "it can go once that work has ended",
    )
    TOO_YOUNG = "too-young", "it is under its age limit", "wait, or mark it"
    FUTURE_TIME = "future-time", "it holds a time in the future"

    # Ownership and place
    NOT_OWNED = "not-owned", "nothing shows that it is ours to delete: no root, rule or record covers it"
    PROTECTED = (
        "protected",
        "a `.hygiene-keep` file, a `protect` glob or the `K` key covers it",
        "lift the protection",
    )
    MOUNT = "mount", "it is, or holds, a mount point", "unmount it"
    UNREADABLE = "unreadable", "it is, or holds, a folder that cannot be read", "run hygiene as its owner"
    OTHER_USER = "other-user", "it is another user's, or holds their file", "run hygiene as its owner"
    PROBE_FAILED = "probe-failed", "a check failed or timed out"
    INSTALLED = "installed", "it is, or holds, a program that is still wanted"
    EVIDENCE = "evidence", "it is, or holds, a run's evidence or a transcript, or is named like evidence"
    OWN_FILES = "own-files", "it holds hygiene's own configuration or state"
    HOLDS_ROOT = "holds-root", "it is, or holds, another root"
    OUTER_ROOT = "outer-root", "a root around it keeps it"
    IS_ROOT = "is-root", "the worktree is itself a declared root"
    SHARED_FOLDER = (
        "shared-folder",
        "it is a home, system or settings folder, or a mount point",
    )
    LINKED_TO = (
        "linked-to",
        "a link, setting, service or manifest that stays names it",
        "remove what links into it",
    )
    SHELF_NEEDS_IT = (
        "shelf-needs-it",
        "a shelf needs a repository, wheel or tarball in it",
        "restore or drop that shelf",
    )
    REPLACED = "replaced", "it is not the folder that our records name"
    WRITTEN_TO = "written-to", "the rest of an interrupted purge has a newer file"

    # Contents
    UNPROVEN = "unproven", "too much of it is not proven to come back"
    UNCHECKED = "unchecked", "its packages cannot be checked, and are too big to save"
    SECRET = "secret", "it holds an unproven file that is named like a key"
    DATABASE = (
        "database",
        "it is, holds or is part of an unproven database",
        "use the database's own tools, or point at a closed database file",
    )
    DUMP = "dump", "it holds an unproven dump"
    PRECIOUS = "precious", "it holds an unproven model or data file"
    UNEXPLAINED = (
        "unexplained",
        "it holds a name that its tool does not make, or that suggests a person's folder",
    )
    AMONG_SOURCES = "among-sources", "it lies among sources, or holds some"
    NO_WAY_BACK = "no-way-back", "nothing brings it back"
    MAY_NOT_RETURN = "may-not-return", "its tool may not be able to fetch it again"
    NOT_A_LOG = "not-a-log", "it may be no log, or could not be read without its start"
    LOGINS = "logins", "it is a browser profile"
    SMALL = "small", "the log to be emptied is a megabyte or less"
    HARD_LINKED = "hard-linked", "the log to be emptied has another name"

    # Version control
    GIT_FAILED = "git-failed", "git failed or timed out"
    TRACKED = "tracked", "git tracks it, or files in it", "if it should go, use `git rm`"
    UNTRACKED = (
        "untracked",
        "git neither tracks nor ignores it, or files in it",
        "commit it, or have git ignore it",
    )
    MAYBE_TRACKED = "maybe-tracked", "a checkout that is not git may track it"
    VCS_STORE = "vcs-store", "it is part of a repository's store"
    OTHER_VCS = "other-vcs", "it holds a repository that is not git"
    DIRTY = "dirty", "it has uncommitted work", "commit the work, or `hygiene shelve` the worktree"
    DIRTY_CHECKOUT = "dirty-checkout", "it lies in a checkout with uncommitted changes"
    IGNORED_FILES = "ignored-files", "it has big or valuable ignored files that exist nowhere else"
    FILTERED = "filtered", "a git filter keeps a file from being compared with its commit"
    STASH = "stash", "it has a stash", "apply or drop the stash"
    LOCKED = "locked", "the worktree is locked", "unlock it"
    STALE_LOCK = "stale-lock", "the worktree is locked by a process that has ended"
    GIT_OPERATION = (
        "git-operation",
        "a rebase, merge, bisect or cherry-pick is under way",
        "finish or abort it",
    )
    COMMITS_ONLY_HERE = (
        "commits-only-here",
        "it holds a commit that no branch, tag or remote does",
        "put the commits on a branch",
    )
    UNPUSHED = "unpushed", "it has commits on no remote", "push the commits"
    UNPUSHED_TAG = "unpushed-tag", "a tag may be on no remote"
    REFLOG_ONLY = "reflog-only", "only a reflog holds a commit"
    LFS_MISSING = "lfs-missing", "the shared store lacks the content of an LFS file"
    LFS_UNPUSHED = "lfs-unpushed", "an LFS object may be on no remote"
    SUBMODULES = "submodules", "the worktree has submodules"
    HOLDS_REPOSITORY = (
        "holds-repository",
        "it is, or holds, another repository or worktree",
        "point at what is big inside it",
    )
    HAS_WORKTREE = "has-worktree", "a repository in it has a worktree elsewhere"
    LENDS_OBJECTS = "lends-objects", "another clone borrows its git objects", "repack or remove the borrower"
    OWN_HOOKS = "own-hooks", "the clone has git hooks of its own"
    OWN_SETTINGS = "own-settings", "the clone has git settings of its own"
    MISSING = (
        "missing",
        "the worktree is registered, but its folder is not there",
        "mount its disk, or run `git worktree prune`",
    )
    CANNOT_SAVE = "cannot-save", "`hygiene shelve` cannot save this worktree"

    # Containers
    VOLUME = "volume", "it is a container volume", "remove it with the container engine"
    NOT_BUILT = "not-built", "an untagged image may be the only copy of some work"
    NOT_PULLABLE = "not-pullable", "nothing proves that the image can be pulled again"

    # Processes. These stay last, with AGENT first: the manual's table is split there.
    AGENT = "agent", "it is a live agent"
    OTHER_AGENT = "other-agent", "a live agent may have started it"
    WORKPLACE = "workplace", "someone may be working in it"
    TERMINAL = "terminal", "it has a terminal of its own"
    BROWSER = "browser", "it may hold a person's tabs"
    OLDER = "older", "it is from before the session was resumed"
    BEGAN_ELSEWHERE = "began-elsewhere", "it was started in another terminal or editor"
    GUEST = "guest", "someone else may have started it"
    CLIENTS = "clients", "others are connected to it"
    SUPERVISED = "supervised", "a supervisor runs it for someone"
    RESTARTED = "restarted", "its daemon started it again"
    UNDER_SPARED = "under-spared", "it runs under a process that is spared"
    ABOVE_SPARED = "above-spared", "a process under it is spared"
    FOREGROUND_JOB = "foreground-job", "it is its terminal's foreground job"
    INIT = "init", "it is pid 1"
    OURSELVES = "ourselves", "it is hygiene, or hygiene runs under it"
    OUTSIDE_DEMO = "outside-demo", "it is outside the demo"


# A person's bulk selection overrules these, and no others.
BULK_OVERRULES = frozenset((Code.TOO_YOUNG, Code.NOT_OWNED, Code.UNCHECKED))


class Verdict(StrEnum):
    PURGE = "purge"
    REVIEW = "review"
    KEEP = "keep"

    @property
    def strictness(self) -> int:
        return _STRICTNESS[self]


_STRICTNESS = {verdict: rank for rank, verdict in enumerate(Verdict)}


@dataclass(frozen=True, slots=True)
class Objection:
    code: Code
    verdict: Verdict
    text: str  # for people only
    about: tuple[str, ...] = ()  # the paths or names that it concerns: an approval covers no others


def keep(code: Code, text: str) -> Objection:
    return Objection(code, Verdict.KEEP, text)


def review(code: Code, text: str, *about: str) -> Objection:
    return Objection(code, Verdict.REVIEW, text, about)


def verdict_of(objections: Sequence[Objection]) -> Verdict:
    """Return the strictest verdict, or `purge` when nothing objects."""
    if not objections:
        return Verdict.PURGE
    if any(objection.verdict is Verdict.KEEP for objection in objections):
        return Verdict.KEEP
    return Verdict.REVIEW


def reason_of(objections: Sequence[Objection]) -> str:
    """Return the first `keep`; else every `review`, because a person must see all that they overrule."""
    kept = next((objection.text for objection in objections if objection.verdict is Verdict.KEEP), None)
    return kept or "; ".join(objection.text for objection in objections)


def not_covered(fresh: Iterable[Objection], approved: Sequence[Objection]) -> list[Objection]:
    """Return the fresh objections that an approval of `approved` did not overrule. None overrules `keep`."""

    def is_covered(objection: Objection) -> bool:
        shown = [other for other in approved if other.code == objection.code]
        return bool(shown) and set(objection.about) <= {thing for other in shown for thing in other.about}

    return [new for new in fresh if new.verdict is Verdict.KEEP or not is_covered(new)]
