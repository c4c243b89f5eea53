"""Everything about the row under the cursor. A small terminal shows only the first lines."""

from collections.abc import Iterable, Iterator, Sequence

from hygiene_tui.core import words
from hygiene_tui.core.facts.git import MOST_DIRTY_FILES, MergeStatus
from hygiene_tui.core.facts.sessions import Session
from hygiene_tui.core.item import Item
from hygiene_tui.core.objection import Objection, Verdict
from hygiene_tui.core.paths import inner
from hygiene_tui.core.policy.git_objections import changes
from hygiene_tui.core.snapshot import Task, Worktree
from hygiene_tui.engine.projects import Project
from hygiene_tui.reports import columns, disk_text, purge_text, rows
from hygiene_tui.reports.lines import (
    ACCENT,
    BAD,
    DIM,
    OK,
    PLAIN,
    STRONG,
    WARN,
    Line,
    joined,
    state_span,
    tone_of,
)
from hygiene_tui.reports.rows import ItemRow
from hygiene_tui.tui.panes.activity import ActivityRow
from hygiene_tui.tui.view_model import DecisionRow, ViewState, frees_if_less
from hygiene_tui.tui.widgets import text

_MOST = 12


def describe(row: object, view: ViewState, width: int, brief: bool) -> Iterator[Line]:
    if isinstance(row, Project):
        lines = _project(row, view)
    elif isinstance(row, DecisionRow):
        lines = _decision(row, view)
    elif isinstance(row, Task):
        lines = _task(row, view, width, brief)
    elif isinstance(row, Worktree):
        lines = _worktree(row, view, brief)
    elif isinstance(row, ItemRow):
        lines = _group(row, view)
    elif isinstance(row, Session):
        lines = _session(row, view, width, brief)
    elif isinstance(row, ActivityRow):
        told = f"{row.detail}. " if row.detail else ""
        lines = iter([[(row.path or row.kind, STRONG)], [(told, PLAIN), (row.advice, DIM)]])
    else:
        return
    for line in lines:
        if brief and not line:  # the first blank line ends what a small terminal shows
            return
        yield from text.wrap(line, width)


def _field(name: str, value: str, tone: str = PLAIN) -> Iterator[Line]:
    if value:
        yield [(f"{name:<10}", DIM), (value, tone)]


def _project(it: Project, view: ViewState) -> Iterator[Line]:
    yield [(it.path or it.name, STRONG)]
    counts = (
        (it.worktrees, "worktree"),
        (len(it.tasks) - it.worktrees, "folder"),
        (len(it.sessions), "session"),
    )
    yield joined((words.count(max(0, count), noun) if count > 0 else "", PLAIN) for count, noun in counts)
    yield []
    yield from _field("Size", words.size(it.size))
    yield from _field("Can go", words.size(it.frees) if it.frees else "", OK)
    yield from _field("Growth", disk_text.growth(it.growth))
    yield from _field("Memory", words.size(it.memory) if it.memory else "")
    for session in it.sessions[:4]:
        yield from _field(session.state.capitalize(), rows.session_name(session))
    yield []
    for task in it.tasks[:_MOST]:
        size = view.model.owners.sizes.get(task.key, 0)
        yield [(f"{words.size(size):>8}  ", DIM), (rows.name_in_project(task, view.home), PLAIN)]


def _decision(row: DecisionRow, view: ViewState) -> Iterator[Line]:
    if not (it := row.decision):
        yield [("Kept", STRONG)]
        yield [("No purge takes these. Enter shows why each one stays.", PLAIN)]
        return
    yield joined([(it.title, STRONG), (f"you lose {it.loses}", BAD if it.is_a_loss else PLAIN)])
    expired = sum(item.verdict is Verdict.PURGE for item in it.items)
    yield [
        (f"Alone it frees {words.size(it.frees)}. ", PLAIN),
        (f"{expired:,} expired, and so marked from the start. " if expired else "", DIM),
        ("" if it.in_bulk else "Open it to mark each row.", DIM),
    ]
    yield []
    yield from _field("Unproven", purge_text.saving(it.items))
    for each in row.rows[:_MOST]:
        yield [(f"{words.size(each.size):>8}  ", DIM), (view.short(each.path) + each.suffix, PLAIN)]


def _changes(path: str, view: ViewState) -> Iterator[Line]:
    if path in view.changes:
        it = view.changes[path][1]
        yield from _field("Diff", it.stat)
        for number, commit in enumerate(it.commits):
            yield from _field("" if number else "Commits", commit)


def _task(task: Task, view: ViewState, width: int, brief: bool) -> Iterator[Line]:
    yield [(task.path, STRONG)]
    groups, root = (
        view.model.by_task.get(task.path, ()) if not task.scan_unit.loose else (),
        task.scan_unit.root,
    )
    if task.path in view.snapshot.remembered:
        yield [("The last known size. The scan has not reached it yet.", DIM)]
        return
    mix = [
        (f"{words.size(task.scratch)} scratch", ACCENT),
        (f"{words.size(task.size - task.scratch)} evidence and work", PLAIN),
    ]
    if brief:
        why = [state_span(groups[0].first.verdict), (groups[0].reason, PLAIN)] if groups else []
        yield joined(
            [
                *mix,
                (
                    f"expires in {columns.EXPIRES.cell(task, view.now)}"
                    if (task.expires or 0) > view.now
                    else "",
                    DIM,
                ),
                *why,
                (task.problem, WARN),
            ]
        )
        return
    yield joined(
        [(root.preset or f"{root.kind} root", DIM), (words.count(task.files, "file"), DIM), (task.risk, WARN)]
    )
    yield text.mix(1 if task.size else 0, task.scratch / (task.size or 1), width)
    yield joined(mix)
    if (own := view.model.owners.sizes.get(task.key, task.size)) < 0.95 * task.size:
        yield from _field("Counts as", f"{words.size(own)}; the rest is shared, or has its own row")
    yield from _field("Problem", task.problem, WARN)
    yield from _field("Growth", disk_text.growth(view.snapshot.growth_of_task(task)))
    for use in task.users[:3]:
        yield from _field("In use", str(use), ACCENT)
    for git in task.checkouts[:2]:
        yield from _field("Git", f"{git.branch_label}: {git.error or changes(git) or 'clean'}")
    yield from _changes(task.path, view)
    for group in groups[:_MOST]:
        name = inner(group.path, task.path) if not group.is_group else group.first.rule + group.suffix
        verdict = group.first.verdict
        yield [
            (f"{verdict:<7}", tone_of(verdict)),
            (f"{words.size(group.size):>8}  ", STRONG),
            *text.fit([(name, PLAIN)], width - 17, middle=True),
        ]
        yield [(f"  {group.reason}", DIM)]


def _other_objections(objections: Sequence[Objection]) -> Iterator[Line]:
    """The reason of a `keep` is its first objection alone."""
    first = next((objection for objection in objections if objection.verdict is Verdict.KEEP), None)
    for each in objections if first else ():
        if each is not first:
            yield joined([state_span(each.verdict), (each.text, DIM)])


def _fields(pairs: Iterable[tuple[str, str]], view: ViewState) -> Iterator[Line]:
    for name, value in pairs:
        yield from _field(name, view.short(value))


def _way_back(items: Sequence[Item]) -> Iterator[Line]:
    ways = list(dict.fromkeys(map(purge_text.way_back, items)))
    yield from _field("Way back", words.some(ways, 2))


def _frees(items: Sequence[Item]) -> Iterator[Line]:
    if (frees := frees_if_less(items)) is not None:
        is_linked = sum(item.linked for item in items) > sum(item.saving.cost for item in items)
        holders = "other images or build cache" if items[0].members else "hard links elsewhere"
        why = f" alone; {holders} hold the rest" if is_linked else ", net of what is saved"
        yield from _field("Frees", words.size(frees) + why)
    if unproven := purge_text.saving([item for item in items if item.verdict is not Verdict.KEEP]):
        yield from _field("Unproven", unproven)


def _worktree(tree: Worktree, view: ViewState, brief: bool) -> Iterator[Line]:
    from hygiene_tui.kinds.worktrees import describe_git  # not needed for the first frame

    git, item = tree.git, view.model.by_path.get(tree.path)
    items = [item] if item else []
    yield [(tree.path, STRONG)]
    standing = "" if git.standing is MergeStatus.UNKNOWN else git.standing
    yield joined([state_span(tree.verdict), state_span(standing), (tree.reason, PLAIN)])
    if git.dirty_files:
        unnamed = git.staged + git.modified + git.untracked > len(git.dirty_files) == MOST_DIRTY_FILES
        named = ", ".join(git.dirty_files[:5]) + " and more" if unnamed else words.some(git.dirty_files, 5)
        yield from _field("Dirty", named, WARN)
    changed = list(_changes(tree.path, view))
    yield from changed[:2]
    yield from (*(() if brief else changed[2:]), *_way_back(items), [])
    yield from _other_objections(tree.objections)
    yield from _frees(items)
    yield from _fields((it for it in describe_git(git) if it[0] != "Dirty"), view)
    yield from _field("Idle", rows.idle(tree.newest, view.now) + (", stale" if tree.stale else ""))


def _group(group: ItemRow, view: ViewState) -> Iterator[Line]:
    from hygiene_tui.kinds.table import kind_of  # not needed for the first frame

    item = group.first
    yield [(group.path, STRONG), (group.suffix, DIM)]
    yield joined([state_span(item.verdict), (group.reason, WARN if item.risk else PLAIN)])
    yield from _way_back(group.items)
    yield []
    yield from _other_objections(() if group.is_group else item.objections)
    files = sum(item.files for item in group.items)
    yield from _field("Size", words.size(group.size) + (f" in {words.count(files, 'file')}" if files else ""))
    yield from _frees(group.items)
    yield from _changes(group.path, view)
    yield from _field("Rule", item.rule)
    yield from _field("Root", item.root.preset or view.short(item.root.path))
    yield from _fields(() if group.is_group else kind_of(item).describe(item), view)


def _session(session: Session, view: ViewState, width: int, brief: bool) -> Iterator[Line]:
    yield [(session.folder or session.name, STRONG)]
    yield from [text.fit([(rows.session_name(session), PLAIN)], width)] if session.title else ()
    advice = rows.session_advice(session)
    names = words.some([member.name for member in session.members]) if brief and not advice else ""
    age = f"started {words.span(view.now - session.started)} ago" + (
        f" by {session.run.user}" if session.run else ""
    )
    writing = f"writing {words.size(session.write_rate)}/s" if session.write_rate else ""
    meters = (f"CPU {session.cpu:.0f}%", rows.ports(session)) if session.members else ()
    yield joined(
        [
            state_span(session.state),
            (advice or age, PLAIN),
            (writing, ACCENT),
            *((it, DIM) for it in (*meters, names)),
        ]
    )
    yield []
    yield from _field("Cost", f"{words.signed_size(session.cost)} where it worked" if session.cost else "")
    for member in session.members[:_MOST]:
        branch = "  " * min(member.depth - 1, 6) + "└ " if member.depth else ""
        ports = "".join(f" :{port}" for port in member.ports)
        left = [(branch, DIM), (member.name, PLAIN), (f" {member.id.pid}", DIM), (ports, ACCENT)]
        yield text.spread(left, [(f"{member.cpu:.0f}% {words.size(member.memory):>9}", DIM)], width)
    if len(session.members) > _MOST:
        yield [(f"and {len(session.members) - _MOST:,} more", DIM)]
