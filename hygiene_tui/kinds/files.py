"""The verdicts on plain files and folders.

These are scratch, the children of temp roots, logs, a run's scratch, what an interrupted purge left, and
what git and pytest leak. Each has one function here that makes its item.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain

from hygiene_tui.core import words
from hygiene_tui.core.facts.runs import AgentSession, RunState
from hygiene_tui.core.facts.walk import MeasuredPath, PathRole
from hygiene_tui.core.facts.world import parent_session, session_id
from hygiene_tui.core.item import Item, ItemType
from hygiene_tui.core.loss import Loss
from hygiene_tui.core.objection import Code, Objection, keep, review
from hygiene_tui.core.paths import inner, matches_parts, name_of, parent, relative, within
from hygiene_tui.core.policy import common_objections, git_objections
from hygiene_tui.core.policy.proof import with_proof
from hygiene_tui.core.policy.unit import IndexedUnit
from hygiene_tui.core.rules import file_rules, locations
from hygiene_tui.core.steps import FinishRemoval, RemoveTree, Step
from hygiene_tui.core.tools.agents import SUBAGENTS
from hygiene_tui.core.tools.ecosystem import ContentType
from hygiene_tui.core.units import DAY, HOUR
from hygiene_tui.kinds.kind import Kind, ReadRequest
from hygiene_tui.system import host
from hygiene_tui.system.processes import process_table

KIND = "files"
# No fixed command has their packages or options.
_REBUILT_BY_RECIPE = (
    ContentType.PYTHON_PACKAGES,
    ContentType.CONDA_PACKAGES,
    ContentType.CMAKE_OUTPUT,
    ContentType.MESON_OUTPUT,
)
_LIVE = (RunState.RUNNING, RunState.ENDING)
_INSTALLED = keep(Code.INSTALLED, "part of an installed program, not scratch")
_UNDOCUMENTED_LEAK = review(Code.NOT_OWNED, "a leak that no tool documents, so it goes only if you mark it")


class Files(Kind[str]):
    name = KIND

    def read(self, request: ReadRequest) -> str | None:
        """Return the live process that holds a test run's folder. Pytest writes its pid in a lock file."""
        unit = request.walked.scan_unit
        if not unit.root.behaviour.holds_test_runs:
            return None
        pid = host.read_text(f"{unit.path}/.lock", 9).strip()
        if pid.isdecimal() and process_table.identify(int(pid)):
            return f"{process_table.name_of(int(pid))}, pid {pid}"
        return None

    def judge(self, unit: IndexedUnit, own: str | None, earlier: Sequence[Item]) -> Iterable[Item]:
        yield from _judge_files(unit, [item for item in earlier if item.item_type is ItemType.WORKTREE])
        yield from _judge_leaks(unit, locked_by=own)

    def steps(self, item: Item) -> Sequence[Step]:
        tree = RemoveTree.of(item)
        return [FinishRemoval(tree) if item.item_type is ItemType.UNFINISHED_REMOVAL else tree]

    def describe(self, item: Item) -> Iterable[tuple[str, str]]:
        return [("Worktree", git.path) for git in item.worktrees]


def _judge_files(unit: IndexedUnit, worktrees: Sequence[Item]) -> Iterator[Item]:
    """Yield the items that the root offers. A temp folder takes on the objections of its `worktrees`."""
    for part in unit.recorded:
        if part.role is PathRole.RUN:
            yield _run_scratch(unit, part)
        else:
            yield _unfinished_removal(unit, part)
    if unit.is_accounted_for(unit.top.path):
        return
    behaviour = unit.root.behaviour
    if behaviour.goes_whole:
        yield from _temp_items(unit, worktrees)
    elif behaviour.holds_logs:
        yield from (_log(unit, part) for part in unit.parts if _is_offered_log(unit, part))
    elif behaviour.finds_scratch:
        yield from (_scratch(unit, part, task) for part, task in _scratch_with_tasks(unit))


# Scratch


def _scratch_with_tasks(unit: IndexedUnit) -> list[tuple[MeasuredPath, MeasuredPath]]:
    """Return each piece of scratch that is offered, with the task whose age and users count for it."""
    if unit.root.behaviour.holds_repositories:
        by_path = {}
        for task in unit.tasks():  # a checkout comes after the project around it, and wins
            for part in _offered_scratch(unit, task):
                by_path[part.path] = (part, unit.worktree_around(part.path) or task)
        return list(by_path.values())
    if unit.root.behaviour.is_agent_home:
        return [(part, _project_of(unit, part)) for part in _offered_scratch(unit, unit.top)]
    return [(part, unit.top) for part in _offered_scratch(unit, unit.top)]


def _offered_scratch(unit: IndexedUnit, task: MeasuredPath) -> list[MeasuredPath]:
    """Return the task's scratch, less installed packages' bytecode, which would only add `keep` rows."""
    return [
        part
        for part in unit.scratch_in(task)
        if not (part.path.endswith("/__pycache__") and locations.is_installed(part.path))
        and not _has_only_its_name(unit, part)
        and not unit.is_accounted_for(part.path)
    ]


def _project_of(unit: IndexedUnit, build: MeasuredPath) -> MeasuredPath:
    """Return the task of build output in an agent's home, which is itself always in use."""
    checkout = unit.repositories.above(parent(build.path))
    if checkout in unit.checkouts and checkout != unit.top.path:
        return unit.checkouts[checkout]
    folder = parent(build.path)
    if build.rule and build.rule.keeps_reports and name_of(folder) in build.rule.names:
        folder = parent(folder)  # it is one child of the build
    return build if folder == unit.top.path else replace(build, path=folder)


def _has_only_its_name(unit: IndexedUnit, part: MeasuredPath) -> bool:
    """Whether it is a file or a plain word in a project without git, where nothing says that it is made."""
    if not unit.is_project_without_git or unit.repositories.above(part.path):
        return False
    return not part.is_folder or bool(part.rule and part.rule.has_common_name)


def _scratch(unit: IndexedUnit, target: MeasuredPath, task: MeasuredPath) -> Item:
    rule, way_back = target.rule, target.way_back
    if rule and rule.proof.contents in _REBUILT_BY_RECIPE:
        way_back = words.command(("hygiene", "restore", target.path, "--rebuild"))
    item = unit.item(
        kind=KIND,
        item_type=ItemType.SCRATCH,
        rule=rule.label if rule else "",
        target=target,
        task=task,
        objections=_scratch_objections(unit, target),
        newest=unit.last_activity(task),
        limit=unit.limit,
        not_owned=_why_scratch_is_not_owned(unit, target, task),
        way_back=way_back,
        loss=_loss_of_scratch(unit, target) if way_back else None,
    )
    # The deepest item goes first.
    if rule and rule.holds_dependencies:  # the top of a workspace has its members' record
        item = replace(item, depth=target.path.count("/"))
    if rule and rule.proves_installs:  # it must outlast the installs that are checked against it
        item = replace(item, depth=-1, loss=Loss.PACKAGE_CACHE if item.loss else None)
    return with_proof(unit, item, target)


def _scratch_objections(unit: IndexedUnit, target: MeasuredPath) -> Iterator[Objection]:
    is_in_a_program = any(within(target.path, program) for program in unit.facts.tree.programs)
    if is_in_a_program or locations.is_installed(target.path, target.rule):
        yield _INSTALLED
    yield from unit.git_checkout_objections(target)
    for path in unit.repositories.below(target.path):
        if unit.git[path].linked:
            yield keep(Code.HOLDS_REPOSITORY, f"holds the worktree {inner(path, target.path)}")
        yield from git_objections.of_inner_repository(unit.git[path], target.path, in_scratch=True)
    yield from unit.scratch_objections(target)
    if target.rule == file_rules.ARCHIVE and not unit.root.purges_archives:
        remedy = "`archives = true` on its root" if unit.root.is_declared_tasks else "only a person"
        yield review(Code.NO_WAY_BACK, f"no command makes an archive again; {remedy} lets it go")


def _why_scratch_is_not_owned(
    unit: IndexedUnit, target: MeasuredPath, task: MeasuredPath
) -> Objection | None:
    """Return the reason, beyond the root's own, why this scratch never goes unattended."""
    if unit.root.behaviour.holds_repositories:
        is_without_git = task is unit.top and unit.is_project_without_git
        why = "in a project without git" if is_without_git else "in a checkout"
    elif target.path == task.path and not unit.root.review_reason:
        why = "it lies directly in the root"
    elif target.rule and target.rule.needs_opt_in and not _is_opted_in(unit, target):
        why = "no [[scratch]] rule names it"
    else:
        return None
    return review(Code.NOT_OWNED, f"{why}, so it goes only if you mark it")


def _is_opted_in(unit: IndexedUnit, target: MeasuredPath) -> bool:
    return any(name_of(target.path) in rule.names for rule in unit.config.extra_rules)


def _loss_of_scratch(unit: IndexedUnit, target: MeasuredPath) -> Loss | None:
    """Return what deleting it early costs, or None if no plan may select it."""
    root = unit.root
    if root.is_shared and _may_be_personal(unit, target):
        return None
    if checkout := unit.repositories.above(target.path):
        is_main_copy = not unit.git[checkout].linked and (root.behaviour.holds_repositories or root.watched)
    else:
        is_main_copy = unit.is_project_without_git
    return Loss.MAIN_DEPENDENCIES if is_main_copy else Loss.DEPENDENCIES


def _may_be_personal(unit: IndexedUnit, target: MeasuredPath) -> bool:
    """Whether scratch in a shared root may be a person's: it has a plain name, or is in a dot folder."""
    top = name_of(unit.top.path)
    in_dot_folder = top.startswith(".") and top != ".cache" and not unit.worktree_around(target.path)
    return in_dot_folder or bool(target.rule and target.rule.has_common_name)


# Temp roots


def _temp_items(unit: IndexedUnit, worktrees: Sequence[Item]) -> list[Item]:
    if unit.scan_unit.top_level_only:
        return [_temp_file(unit, part) for part in unit.parts if part.role is PathRole.LOG]
    if any(worktree.path == unit.top.path for worktree in worktrees):  # it is an item already
        return []
    return [_temp_child(unit, worktrees)]


def _temp_file(unit: IndexedUnit, file: MeasuredPath) -> Item:
    return unit.item(
        kind=KIND,
        item_type=ItemType.LOG,
        rule="temp",
        target=file,
        task=file,
        objections=chain(
            _program_objections(unit, file),
            unit.git_checkout_objections(file),
            unit.other_checkout_objections(file),
            unit.inner_scratch_objections(file),
        ),
        newest=max(file.newest, file.arrived),
        limit=unit.limit,
        row_group=unit.root.path,
    )


def _temp_child(unit: IndexedUnit, worktrees: Sequence[Item]) -> Item:
    """Return the item for a child of a temp root, which goes whole."""
    top, is_leak = unit.top, unit.root.behaviour.holds_leaks
    item = unit.item(
        kind=KIND,
        item_type=ItemType.FOLDER,
        rule="temp",
        target=top,
        task=top,
        objections=_temp_child_objections(unit, worktrees),
        newest=max(unit.last_activity(top), top.arrived),
        limit=unit.limit,
        way_back="its tool fetches it again" if is_leak else None,
        loss=Loss.LEAK if is_leak else None,
        row_group=unit.root.path if is_leak else "",
    )
    item = with_proof(unit, item, top)
    saved_of_worktrees = sum(worktree.saving.size for worktree in worktrees)
    return replace(item, saving=replace(item.saving, size=item.saving.size + saved_of_worktrees))


def _temp_child_objections(unit: IndexedUnit, worktrees: Sequence[Item]) -> Iterator[Objection]:
    top = unit.top
    yield from _live_session_objections(unit, top)
    session = name_of(top.path)
    idle = unit.world.now - unit.world.agents.written.get(session, 0)
    if idle < max(unit.limit, DAY):
        yield keep(Code.IN_USE, f"its session {session} wrote its transcript {words.span(idle)} ago")
    outer = parent(top.path)
    if outer != unit.root.path:  # a folder that was split into sessions
        for use in unit.world.uses.inside(outer):
            if use.path == outer and not use.ours:
                yield keep(Code.IN_USE, f"the folder around it is {use}")
    if not unit.root.behaviour.holds_leaks:  # a failed plugin install lies among the installed ones
        yield from _program_objections(unit, top)
    yield from unit.git_checkout_objections(top)
    yield from unit.other_checkout_objections(top)
    for worktree in worktrees:
        yield from common_objections.prefixed(
            worktree.objections, f"worktree {inner(worktree.path, top.path)}"
        )
    for path in unit.repositories.below(top.path):
        if not unit.git[path].linked:
            yield from git_objections.of_inner_repository(unit.git[path], top.path, in_scratch=False)
    yield from unit.inner_scratch_objections(top)


def _live_session_objections(unit: IndexedUnit, target: MeasuredPath) -> Iterator[Objection]:
    """Yield an objection if the target is named after a session that is still open."""
    session = session_id(target.path)
    # Outside a tool's own folder, a short name that matches is chance.
    is_telling = unit.root.preset or len(session) >= 8
    if is_telling and (how_it_lives := unit.world.agents.live.get(session)):
        yield keep(Code.IN_USE, f"its session {session} {how_it_lives}")


@lru_cache(maxsize=64)  # it is asked of the same folder for each of its logs
def _is_in_a_program(path: str) -> bool:
    return locations.is_in_program(path) or locations.is_global_package(path)


def _program_objections(unit: IndexedUnit, target: MeasuredPath) -> Iterator[Objection]:
    """Yield an objection if the target is part of an installed program, and one if it holds any."""
    if _is_in_a_program(target.path if target.is_folder else parent(target.path)):
        yield _INSTALLED
    packages = (
        part.path for part in unit.scratch_in(target) if locations.is_global_package(part.path, part.rule)
    )
    for path in chain(unit.facts.tree.programs, packages):
        checkout = unit.repositories.above(path)
        if not (checkout and within(checkout, target.path)):  # a clone's own `.claude/skills` is in git
            yield keep(Code.INSTALLED, f"holds an installed program ({inner(path, target.path)})")
            return


# Logs


def _is_offered_log(unit: IndexedUnit, part: MeasuredPath) -> bool:
    root, agents = unit.root, unit.world.agents
    if part.role is not PathRole.LOG:
        return False
    if root.preset and file_rules.DATABASE_FILE.search(part.path):
        return False
    if SUBAGENTS in root.pattern:
        session = parent_session(part.path)
        if session in agents.resumable or session in agents.live:
            return False
    return not root.pattern or matches_parts(relative(part.path, root.path), root.pattern)


def _log(unit: IndexedUnit, file: MeasuredPath) -> Item:
    is_transcript = unit.root.behaviour.holds_transcripts
    return unit.item(
        kind=KIND,
        item_type=ItemType.LOG,
        rule="transcript" if is_transcript else "log",
        target=file,
        task=file,
        objections=_log_objections(unit, file),
        newest=max(file.newest, file.arrived),
        limit=unit.limit,
        loss=None if is_transcript else Loss.LOG,
        row_group=unit.root.path if unit.root.preset else "",
    )


def _log_objections(unit: IndexedUnit, file: MeasuredPath) -> Iterator[Objection]:
    root = unit.root
    checkout = unit.repositories.above(file.path)
    is_the_tools_folder = root.preset and checkout == root.path
    if checkout and within(checkout, root.path) and not is_the_tools_folder:
        yield keep(Code.TRACKED, "part of a checkout, not a log")
    if _is_in_a_program(parent(file.path)):
        yield _INSTALLED
    yield from _live_session_objections(unit, file)
    yield from unit.git_checkout_objections(file)
    yield from unit.other_checkout_objections(file)
    if file.why_no_log:
        yield review(Code.NOT_A_LOG, f"it may be no log: {file.why_no_log}")
    yield from unit.inner_scratch_objections(file)


# What our own records name


def _run_scratch(unit: IndexedUnit, folder: MeasuredPath) -> Item:
    """Return the item for the scratch of a `hygiene run` or of an agent's session."""
    run = unit.runs[folder.path]
    limit = unit.idle_limits.for_run_scratch()
    is_session = isinstance(run, AgentSession)
    if is_session:
        owner = "an ended session"
    elif run.state is RunState.ABANDONED:
        owner = "an abandoned run"
    else:
        owner = "a failed run"

    objections, age_objections = [], []
    if run.state not in _LIVE:
        # A job may empty its scratch by making it anew. Once it has ended, nobody should.
        _, inode = folder.identity
        if inode != run.scratch_inode:
            objections.append(review(Code.REPLACED, "this is not the folder that the run made"))
        if unit.world.now - folder.newest < limit:
            text = f"scratch of {owner}, under the {words.span(limit)} limit"
            age_objections.append(review(Code.TOO_YOUNG, text))
    objections += _checkouts_in_run_objections(unit, folder, is_session)

    item = unit.item(
        kind=KIND,
        item_type=ItemType.RUN,
        rule="session scratch" if is_session else "run scratch",
        target=folder,
        task=folder,
        objections=objections,
        newest=folder.newest,
        limit=limit,
        age_objections=age_objections,
        why_it_may_go="its job has ended" if run.state is RunState.ENDING else f"expired scratch of {owner}",
        way_back=None if is_session else "run the job again",
        loss=None if is_session else Loss.DEPENDENCIES,
    )
    return with_proof(unit, item, folder) if is_session else item


def _checkouts_in_run_objections(
    unit: IndexedUnit, folder: MeasuredPath, is_session: bool
) -> Iterator[Objection]:
    """Unsaved git work keeps only a session's scratch: a job was told that its scratch does not last."""
    for path in unit.repositories.below(folder.path):
        git = unit.git[path]
        if outside := [worktree for worktree in git.store.worktrees if not within(worktree, folder.path)]:
            text = f"repository {inner(path, folder.path)} has a worktree at {outside[0]}"
            yield keep(Code.HAS_WORKTREE, text)
        elif is_session and git.linked:
            yield from git_objections.of_unsaved_work(git)
        elif is_session:
            yield from git_objections.of_inner_repository(git, folder.path, in_scratch=False)


def _unfinished_removal(unit: IndexedUnit, folder: MeasuredPath) -> Item:
    """Return the item for what an interrupted purge had renamed, and not yet deleted."""
    record = unit.unfinished_removals[folder.path]
    (_, inode), (_, recorded_inode) = folder.identity, record.identity
    objections = []
    if inode != recorded_inode:
        objections.append(keep(Code.REPLACED, "this is not the folder that the journal names"))
    # Deleting disturbs the times of folders, so only a newer file shows new work.
    if folder.newest_file > record.begun:
        objections.append(review(Code.WRITTEN_TO, "written to since the purge was interrupted"))
    return unit.item(
        kind=KIND,
        item_type=ItemType.UNFINISHED_REMOVAL,
        rule="leftover",
        target=folder,
        task=folder,
        objections=objections,
        newest=max(folder.newest_file, record.begun),
        limit=0,
        age_objections=(),
        why_it_may_go=f"the rest of {name_of(record.path)}, whose purge was interrupted",
    )


# What other tools leak


def _judge_leaks(unit: IndexedUnit, locked_by: str | None) -> Iterator[Item]:
    """Yield an item for each leak. `locked_by` is the live process that locks a test run's folder."""
    for part in unit.parts:
        if part.role is PathRole.UNFINISHED_PACK and not unit.is_accounted_for(part.path):
            yield _unfinished_pack(unit, part)
        elif part.role is PathRole.TEST_OUTPUT:
            yield _test_output(unit, part, locked_by)


def _unfinished_pack(unit: IndexedUnit, file: MeasuredPath) -> Item:
    """Return the item for a pack that git never finished writing in `objects/pack`."""
    store = parent(parent(parent(file.path))).removesuffix("/.git")
    # Git closes a pack for a moment before it renames it.
    pids = [use.pid for use in unit.world.uses.inside(store) if use.name.startswith("git")]
    objections = []
    if pids:
        objections.append(keep(Code.IN_USE, f"git is running in its repository, pid {pids[0]}"))
    return unit.item(
        kind=KIND,
        item_type=ItemType.LOG,
        rule="unfinished pack",
        target=file,
        task=file,
        objections=objections,
        newest=file.newest,
        limit=HOUR,
        not_owned=_UNDOCUMENTED_LEAK,
        loss=Loss.LEAK,
        row_group=unit.root.path,
    )


def _test_output(unit: IndexedUnit, folder: MeasuredPath, locked_by: str | None) -> Item:
    """Return the item for a test run's folder. Only a live run, or git state outside it, objects."""

    def objections() -> Iterator[Objection]:
        if locked_by:
            yield keep(Code.IN_USE, f"its test run is in progress: {locked_by}")
        for path in unit.repositories.below(folder.path):
            git = unit.git[path]
            if not all(
                within(place, folder.path) for place in (*git.store.worktrees, git.common_dir or path)
            ):
                yield keep(Code.HAS_WORKTREE, f"repository {inner(path, folder.path)} reaches outside it")

    return unit.item(
        kind=KIND,
        item_type=ItemType.RUN,
        rule="test output",
        target=folder,
        task=folder,
        objections=objections(),
        newest=folder.newest,
        limit=unit.limit,
        not_owned=_UNDOCUMENTED_LEAK,
        way_back="run the tests again",
        loss=Loss.LEAK,
        row_group=unit.root.path,
    )
