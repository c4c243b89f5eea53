"""The lines of the Detail pane, which describes the row under the cursor.

A small terminal shows a description only down to its first blank line.
"""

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
from hygiene_tui.reports import disk_text, purge_text, rows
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

_MOST_ROWS = 12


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


def _project(project: Project, view: ViewState) -> Iterator[Line]:
    yield [(project.path or project.name, STRONG)]
    counts = (
        (project.worktrees, "worktree"),
        (len(project.tasks) - project.worktrees, "folder"),
        (len(project.sessions), "session"),
    )
    yield joined((words.count(count, noun), PLAIN) for count, noun in counts if count > 0)
    yield []
    yield from _field("Size", words.size(project.size))
    yield from _field("Can go", words.size(project.frees) if project.frees else "", OK)
    yield from _field("Growth", disk_text.growth(project.growth))
    yield from _field("Memory", words.size(project.memory) if project.memory else "")
    for session in project.sessions[:4]:
        yield from _field(session.state.capitalize(), rows.session_name(session))
    yield []
    for task in project.tasks[:_MOST_ROWS]:
        size = view.model.owners.sizes.get(task.key, 0)
        yield [(f"{words.size(size):>8}  ", DIM), (rows.name_in_project(task, view.home), PLAIN)]


def _decision(row: DecisionRow, view: ViewState) -> Iterator[Line]:
    if not (decision := row.decision):
        yield [("Kept", STRONG)]
        yield [("No purge takes these. Enter shows why each one stays.", PLAIN)]
        return
    yield joined(
        [(decision.title, STRONG), (f"you lose {decision.loses}", BAD if decision.is_a_loss else PLAIN)]
    )
    expired = len([item for item in decision.items if item.verdict is Verdict.PURGE])
    yield [
        (f"Alone it frees {words.size(decision.frees)}. ", PLAIN),
        (f"{expired:,} expired, and so marked from the start. " if expired else "", DIM),
        ("" if decision.in_bulk else "Open it to mark each row.", DIM),
    ]
    yield []
    yield from _field("Unproven", purge_text.saving(decision.items))
    for item_row in row.rows[:_MOST_ROWS]:
        yield [
            (f"{words.size(item_row.size):>8}  ", DIM),
            (view.short(item_row.path) + item_row.suffix, PLAIN),
        ]


def _changes(path: str, view: ViewState) -> Iterator[Line]:
    if path in view.changes:
        changed = view.changes[path][1]
        yield from _field("Diff", changed.stat)
        for number, commit in enumerate(changed.commits):
            yield from _field("" if number else "Commits", commit)


def _task(task: Task, view: ViewState, width: int, brief: bool) -> Iterator[Line]:
    yield [(task.path, STRONG)]
    root = task.scan_unit.root
    groups = () if task.scan_unit.top_level_only else view.model.by_task.get(task.path, ())
    if task.path in view.snapshot.remembered:
        yield [("The last known size. The scan has not reached it yet.", DIM)]
        return
    mix = [
        (f"{words.size(task.scratch)} scratch", ACCENT),
        (f"{words.size(task.size - task.scratch)} evidence and work", PLAIN),
    ]
    if brief:
        spans = list(mix)
        if task.expires and task.expires > view.now:
            spans.append((f"expires in {words.span(task.expires - view.now)}", DIM))
        if groups:
            spans += [state_span(groups[0].first.verdict), (groups[0].reason, PLAIN)]
        yield joined([*spans, (task.problem, WARN)])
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
    for group in groups[:_MOST_ROWS]:
        name = inner(group.path, task.path) if not group.is_group else group.first.rule + group.suffix
        verdict = group.first.verdict
        yield [
            (f"{verdict:<7}", tone_of(verdict)),
            (f"{words.size(group.size):>8}  ", STRONG),
            *text.fit([(name, PLAIN)], width - 17, middle=True),
        ]
        yield [(f"  {group.reason}", DIM)]


def _other_objections(objections: Sequence[Objection]) -> Iterator[Line]:
    """Yield those that the reason leaves out. The reason of a `keep` is its first objection alone."""
    first = next((objection for objection in objections if objection.verdict is Verdict.KEEP), None)
    if first is None:
        return
    for objection in objections:
        if objection is not first:
            yield joined([state_span(objection.verdict), (objection.text, DIM)])


def _fields(pairs: Iterable[tuple[str, str]], view: ViewState) -> Iterator[Line]:
    for name, value in pairs:
        yield from _field(name, view.short(value))


def _way_back(items: Sequence[Item]) -> Iterator[Line]:
    ways = list(dict.fromkeys(map(purge_text.way_back, items)))
    yield from _field("Way back", words.some(ways, 2))


def _frees(items: Sequence[Item]) -> Iterator[Line]:
    if (frees := frees_if_less(items)) is not None:
        is_linked = sum(item.footprint.linked for item in items) > sum(item.saving.cost for item in items)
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
    merge_status = "" if git.commits.merge_status is MergeStatus.UNKNOWN else git.commits.merge_status
    yield joined([state_span(tree.verdict), state_span(merge_status), (tree.reason, PLAIN)])
    if git.work.files:
        unnamed = (
            git.work.staged + git.work.modified + git.work.untracked > len(git.work.files) == MOST_DIRTY_FILES
        )
        named = ", ".join(git.work.files[:5]) + " and more" if unnamed else words.some(git.work.files, 5)
        yield from _field("Dirty", named, WARN)
    changed = list(_changes(tree.path, view))
    yield from changed[:2] if brief else changed
    yield from _way_back(items)
    yield []
    yield from _other_objections(tree.objections)
    yield from _frees(items)
    yield from _fields(((label, value) for label, value in describe_git(git) if label != "Dirty"), view)
    yield from _field("Idle", rows.idle(tree.newest, view.now) + (", stale" if tree.stale else ""))


def _group(group: ItemRow, view: ViewState) -> Iterator[Line]:
    from hygiene_tui.kinds.table import kind_of  # not needed for the first frame

    item = group.first
    yield [(group.path, STRONG), (group.suffix, DIM)]
    yield joined([state_span(item.verdict), (group.reason, WARN if item.display.risk else PLAIN)])
    yield from _way_back(group.items)
    yield []
    if not group.is_group:
        yield from _other_objections(item.objections)
    files = sum(item.footprint.files for item in group.items)
    yield from _field("Size", words.size(group.size) + (f" in {words.count(files, 'file')}" if files else ""))
    yield from _frees(group.items)
    yield from _changes(group.path, view)
    yield from _field("Rule", item.rule)
    yield from _field("Root", item.root.preset or view.short(item.root.path))
    if not group.is_group:
        yield from _fields(kind_of(item).describe(item), view)


def _session(session: Session, view: ViewState, width: int, brief: bool) -> Iterator[Line]:
    yield [(session.folder or session.name, STRONG)]
    if session.title:
        yield text.fit([(rows.session_name(session), PLAIN)], width)
    advice = rows.session_advice(session)
    age = f"started {words.span(view.now - session.started)} ago"
    if session.run:
        age += f" by {session.run.user}"
    spans = [state_span(session.state), (advice or age, PLAIN)]
    if session.write_rate:
        spans.append((f"writing {words.size(session.write_rate)}/s", ACCENT))
    if session.members:
        spans += [(f"CPU {session.cpu:.0f}%", DIM), (rows.ports(session), DIM)]
    if brief and not advice:
        spans.append((words.some([member.name for member in session.members]), DIM))
    yield joined(spans)
    yield []
    yield from _field("Cost", f"{words.signed_size(session.cost)} where it worked" if session.cost else "")
    for member in session.members[:_MOST_ROWS]:
        branch = "  " * min(member.depth - 1, 6) + "└ " if member.depth else ""
        ports = "".join(f" :{port}" for port in member.ports)
        left = [(branch, DIM), (member.name, PLAIN), (f" {member.id.pid}", DIM), (ports, ACCENT)]
        yield text.spread(left, [(f"{member.cpu:.0f}% {words.size(member.memory):>9}", DIM)], width)
    if len(session.members) > _MOST_ROWS:
        yield [(f"and {len(session.members) - _MOST_ROWS:,} more", DIM)]
