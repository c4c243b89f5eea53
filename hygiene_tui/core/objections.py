"""Reasons not to delete. Each yields a verdict and words that a person can act on."""

from collections.abc import Iterable, Iterator

from hygiene_tui.core import words
from hygiene_tui.core.facts import GitState, Note, Part, Uses
from hygiene_tui.core.model import Verdict
from hygiene_tui.core.paths import name_of, relative, within
from hygiene_tui.core.units import MINUTE

Objection = tuple[Verdict, str]
KEEP, REVIEW = Verdict.KEEP, Verdict.REVIEW

INSTALLED = "part of an installed program, not scratch"
ACTIVE = 10 * MINUTE
CLOCK_SKEW = 2 * MINUTE


def strictest(objections: Iterable[Objection], otherwise: str) -> Objection:
    """The first `keep`; else every `review`, because a person must see all that they overrule."""
    doubts: list[str] = []
    for verdict, reason in objections:
        if verdict is KEEP:
            return verdict, reason
        if reason not in doubts:
            doubts.append(reason)
    return (REVIEW, "; ".join(doubts)) if doubts else (Verdict.PURGE, otherwise)


def inner(path: str, folder: str) -> str:
    return name_of(path) if path == folder else relative(path, folder)


def of_age(newest: float, limit: float, now: float, under_limit: Verdict = REVIEW) -> Iterator[Objection]:
    idle = now - newest
    if idle < -CLOCK_SKEW:
        yield under_limit, f"holds a time {words.span(-idle)} in the future, so its age is unknown"
    elif max(idle, 0) < min(ACTIVE, limit):
        yield KEEP, f"active: written in the last {words.span(min(ACTIVE, limit))}"
    elif max(idle, 0) < limit:
        yield under_limit, f"idle {words.span(idle)}, under the {words.span(limit)} limit"


def of_use(uses: Uses, target: str, unit: str) -> Iterator[Objection]:
    if uses.error:
        yield KEEP, f"cannot tell whether it is in use: {uses.error}"
    for use in uses.inside(unit):
        # The shell that started us may well stand in the task.
        if within(use.path, target):
            yield KEEP, str(use)
        elif not use.ours:
            yield KEEP, f"{'its task' if use.path == unit else relative(use.path, unit)} is {use}"


def of_contents(target: Part, unit: Part) -> Iterator[Objection]:
    # Anything unreadable in the unit could be its newest file.
    if found := unit.notes.get(Note.UNREADABLE) or target.notes.get(Note.UNREADABLE):
        yield KEEP, f"cannot read {inner(found, unit.path)}"
    if found := target.notes.get(Note.MOUNT):
        yield of_mount(found, target.path)
    if found := target.notes.get(Note.FOREIGN):
        yield KEEP, f"{inner(found, target.path)} belongs to another user"


def of_mount(mount: str, target: str) -> Objection:
    return KEEP, f"{inner(mount, target)} is a mount point; unmount it first"


def of_valuables(target: Part) -> Iterator[Objection]:
    if found := target.notes.get(Note.OTHER_VCS):
        yield KEEP, f"holds a repository that is not git ({inner(found, target.path)})"
    if found := target.notes.get(Note.DUMP):
        yield REVIEW, f"a database dump may be the only copy ({inner(found, target.path)})"
    if found := target.notes.get(Note.STRANGER):
        yield REVIEW, f"holds {inner(found, target.path)}, which its tool does not make"
    if found := target.notes.get(Note.KEY):
        yield REVIEW, f"build output holds key material ({inner(found, target.path)})"


def changes(git: GitState) -> str:
    counts = ((git.staged, "staged"), (git.modified, "modified"), (git.untracked, "untracked"))
    found = [f"{number} {what}" for number, what in counts if number]
    if git.hidden:
        found.append(f"hidden from git status: {words.some(git.hidden)}")
    return ", ".join(found)


def of_unsaved_work(git: GitState) -> Iterator[str]:
    if git.error:
        yield git.error
    if git.operation:
        yield f"a {git.operation} is under way; finish or abort it"
    if git.dirty:
        yield f"uncommitted work: {changes(git)}"


def of_enclosing_checkout(git: GitState, target: str) -> Iterator[Objection]:
    if git.error:
        yield KEEP, git.error
    elif target in git.tracked:
        yield KEEP, "git tracks files in it"
    elif git.dirty or git.operation:
        yield REVIEW, "its checkout has uncommitted changes"


def of_inner_repository(git: GitState, target: str, unpushed: Verdict) -> Iterator[Objection]:
    """A whole repository would go, with its branches."""
    name = inner(git.path, target)
    for reason in of_unsaved_work(git):
        yield KEEP, f"repository {name}: {reason}"
    if git.stashes:
        yield KEEP, f"repository {name} has {words.count(git.stashes, 'stash', 'stashes')}"
    if elsewhere := [path for path in git.worktrees if not within(path, target)]:
        yield KEEP, f"repository {name} has a worktree at {elsewhere[0]}"
    if git.unpushed:
        yield unpushed, f"repository {name} has {words.count(git.unpushed, 'commit')} on no remote"
    if git.left_behind:
        yield REVIEW, f"only the reflog of repository {name} holds {words.count(git.left_behind, 'commit')}"
    if git.filtered:
        yield REVIEW, f"repository {name}: {git.filtered} goes through a git filter, so it cannot be compared"


def of_worktree(git: GitState) -> Iterator[Objection]:
    """What `git worktree remove` would destroy or refuse. Branches survive it."""
    for reason in of_unsaved_work(git):
        yield KEEP, reason
    if git.lock is not None:
        yield KEEP, f"locked{f' ({git.lock})' if git.lock else ''}; `git worktree unlock` frees it"
    if git.only_here:
        commits = "1 commit exists" if git.only_here == 1 else f"{git.only_here} commits exist"
        yield KEEP, f"{commits} only here; `git branch NAME` saves the work"
    if git.filtered:
        yield KEEP, f"{git.filtered} goes through a git filter, so it cannot be compared with its commit"
    if git.submodules:
        yield KEEP, f"has submodules ({words.some(git.submodules)}), which git cannot remove safely"
    if git.left_behind:
        yield REVIEW, f"only its reflog holds {words.count(git.left_behind, 'commit')}"
