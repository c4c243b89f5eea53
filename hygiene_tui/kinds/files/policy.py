"""The verdicts for scratch, temp folders, logs, a run's scratch and what an interrupted purge left."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain

from hygiene_tui.core import words
from hygiene_tui.core.facts.runs import AgentSession, RunState
from hygiene_tui.core.facts.walk import MeasuredPath, PathRole
from hygiene_tui.core.facts.world import parent_session, session_id
from hygiene_tui.core.item import Item, Loss, Shape
from hygiene_tui.core.objection import Code, Objection, keep, review
from hygiene_tui.core.paths import inner, matches_parts, name_of, parent, relative, within
from hygiene_tui.core.policy import git_objections, guards
from hygiene_tui.core.policy.proof import with_proof
from hygiene_tui.core.policy.unit import IndexedUnit
from hygiene_tui.core.roots import BEHAVIOURS, RootKind
from hygiene_tui.core.rules import file_rules, locations
from hygiene_tui.core.tools.agent import SUBAGENTS
from hygiene_tui.core.tools.ecosystem import Contents
from hygiene_tui.core.units import DAY

KIND = "files"
# No fixed command has their packages or options.
_REBUILT_BY_RECIPE = (
    Contents.PYTHON_PACKAGES,
    Contents.CONDA_PACKAGES,
    Contents.CMAKE_OUTPUT,
    Contents.MESON_OUTPUT,
)
_LIVE = (RunState.RUNNING, RunState.ENDING)
_INSTALLED = keep(Code.INSTALLED, "part of an installed program, not scratch")


def judge_files(unit: IndexedUnit, worktrees: Sequence[Item]) -> Iterator[Item]:
    """Yield the unit's items. A temp folder takes on the objections of the `worktrees` in it."""
    for part in unit.recorded:
        yield _run(unit, part) if part.role is PathRole.RUN else _leftover(unit, part)
    if unit.is_spoken_for(unit.top.path):
        return
    match unit.root.kind:
        case RootKind.TEMP if unit.scan_unit.loose:
            yield from (_temp_file(unit, part) for part in unit.parts if part.role is PathRole.LOG)
        case RootKind.TASKS | RootKind.WORKTREE:
            yield from (_scratch(unit, part, unit.top) for part in _listed(unit, unit.top))
        case RootKind.REPOS:
            innermost = {part.path: (part, task) for task in unit.tasks() for part in _listed(unit, task)}
            for part, task in innermost.values():
                yield _scratch(unit, part, unit.worktree_around(part.path) or task)
        case RootKind.TOOL:
            yield from (_scratch(unit, part, _project_of(unit, part)) for part in _listed(unit, unit.top))
        case RootKind.LOGS:
            yield from (_log(unit, part) for part in unit.parts if _is_listed_log(unit, part))
        case RootKind.TEMP if not any(item.path == unit.top.path for item in worktrees):
            yield _temp(unit, worktrees)


def _listed(unit: IndexedUnit, task: MeasuredPath) -> list[MeasuredPath]:
    """Return the task's scratch, less installed packages' bytecode, which would only add `keep` rows."""
    return [
        part
        for part in unit.scratch_in(task)
        if not (part.path.endswith("/__pycache__") and locations.is_installed(part.path))
        and not _has_only_its_name(unit, part)
        and not unit.is_spoken_for(part.path)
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
    return not part.is_folder or bool(part.rule and part.rule.plain_word)


def _scratch(unit: IndexedUnit, target: MeasuredPath, task: MeasuredPath) -> Item:
    def objections() -> Iterator[Objection]:
        if locations.is_installed(target.path, target.rule) or any(
            within(target.path, program) for program in unit.facts.tree.programs
        ):
            yield _INSTALLED
        yield from unit.of_checkout_around(target)
        for path in unit.repositories.below(target.path):
            if unit.git[path].linked:
                yield keep(Code.HOLDS_REPOSITORY, f"holds the worktree {inner(path, target.path)}")
            yield from git_objections.of_inner_repository(unit.git[path], target.path, in_scratch=True)
        yield from unit.of_scratch(target)
        if target.rule == file_rules.ARCHIVE and not unit.root.purges_archives:
            remedy = "`archives = true` on its root" if unit.root.is_declared_tasks else "only a person"
            yield review(Code.NO_WAY_BACK, f"no command makes an archive again; {remedy} lets it go")

    newest, way_back = unit.last_activity(task), target.way_back
    if target.rule and target.rule.proof.contents in _REBUILT_BY_RECIPE:
        way_back = words.command(("hygiene", "restore", target.path, "--rebuild"))
    doubt = None
    if unit.root.behaviour.holds_repositories:
        where = "a project without git" if task is unit.top and unit.is_project_without_git else "a checkout"
        doubt = review(Code.NOT_OWNED, f"in {where}, so it goes only if you mark it")
    elif target.path == task.path and not unit.root.doubt:
        doubt = review(Code.NOT_OWNED, "it lies directly in the root, so it goes only if you mark it")
    elif target.rule and target.rule.needs_opt_in and not _is_opted_in(unit, target):
        doubt = review(Code.NOT_OWNED, "no [[scratch]] rule names it, so it goes only if you mark it")
    item = unit.item(
        kind=KIND,
        shape=Shape.SCRATCH,
        rule=target.rule.label if target.rule else "",
        target=target,
        task=task,
        objections=objections(),
        newest=newest,
        limit=unit.limit,
        doubt=doubt,
        way_back=way_back,
        loss=_loss_of_scratch(unit, target) if way_back else None,
    )
    if target.rule and target.rule.holds_dependencies:  # the top of a workspace has its members' record
        item = replace(item, depth=target.path.count("/"))
    if target.rule and target.rule.proves_installs:
        item = replace(item, depth=-1, loss=item.loss and Loss.PACKAGE_CACHE)
    return with_proof(unit, item, target)


def _is_opted_in(unit: IndexedUnit, target: MeasuredPath) -> bool:
    return any(name_of(target.path) in rule.names for rule in unit.config.extra_rules)


def _loss_of_scratch(unit: IndexedUnit, target: MeasuredPath) -> Loss | None:
    if unit.root.is_shared and _may_be_personal(unit, target):
        return None
    around = unit.repositories.above(target.path)
    if unit.is_project_without_git and not around:
        return Loss.MAIN_DEPENDENCIES
    in_main_checkout = (
        around
        and not unit.git[around].linked
        and (unit.root.behaviour.holds_repositories or unit.root.watched)
    )
    return Loss.MAIN_DEPENDENCIES if in_main_checkout else Loss.DEPENDENCIES


def _may_be_personal(unit: IndexedUnit, target: MeasuredPath) -> bool:
    """Whether scratch in a shared root may be a person's: it has a plain name, or is in a dot folder."""
    top = name_of(unit.top.path)
    in_dot_folder = top.startswith(".") and top != ".cache" and not unit.worktree_around(target.path)
    return in_dot_folder or bool(target.rule and target.rule.plain_word)


def _temp_file(unit: IndexedUnit, file: MeasuredPath) -> Item:
    return unit.item(
        kind=KIND,
        shape=Shape.LOG,
        rule="temp",
        target=file,
        task=file,
        objections=chain(
            _of_programs_in(unit, file),
            unit.of_checkout_around(file),
            unit.of_other_checkout_around(file),
            unit.of_scratch_inside(file),
        ),
        newest=max(file.newest, file.arrived),
        limit=unit.limit,
        row_group=unit.root.path,
    )


def _temp(unit: IndexedUnit, worktrees: Sequence[Item]) -> Item:
    top = unit.top

    def objections() -> Iterator[Objection]:
        yield from _of_session(unit, top)
        session = name_of(top.path)
        idle = unit.world.now - unit.world.agents.written.get(session, 0)
        if idle < max(unit.limit, DAY):
            yield keep(Code.IN_USE, f"its session {session} wrote its transcript {words.span(idle)} ago")
        if (around := parent(top.path)) != unit.root.path:  # a folder that was split into sessions
            users = (use for use in unit.world.uses.inside(around) if use.path == around and not use.ours)
            yield from (keep(Code.IN_USE, f"the folder around it is {use}") for use in users)
        if not unit.root.behaviour.holds_leaks:  # a failed plugin install lies among the installed ones
            yield from _of_programs_in(unit, top)
        yield from chain(unit.of_checkout_around(top), unit.of_other_checkout_around(top))
        for item in worktrees:
            yield from guards.prefixed(item.objections, f"worktree {inner(item.path, top.path)}")
        for path in unit.repositories.below(top.path):
            if not unit.git[path].linked:
                yield from git_objections.of_inner_repository(unit.git[path], top.path, in_scratch=False)
        yield from unit.of_scratch_inside(top)

    item = unit.item(
        kind=KIND,
        shape=Shape.FOLDER,
        rule="temp",
        target=top,
        task=top,
        objections=objections(),
        newest=max(unit.last_activity(top), top.arrived),
        way_back="its tool fetches it again" if unit.root.behaviour.holds_leaks else None,
        loss=Loss.LEAK if unit.root.behaviour.holds_leaks else None,
        row_group=unit.root.path if unit.root.behaviour.holds_leaks else "",
        limit=unit.limit,
    )
    item = with_proof(unit, item, top)
    saved_first = sum(worktree.saving.size for worktree in worktrees)
    return replace(item, saving=replace(item.saving, size=item.saving.size + saved_first))


def _of_session(unit: IndexedUnit, target: MeasuredPath) -> Iterator[Objection]:
    session = session_id(target.path)
    # Outside a tool's own folder, a short name that matches is chance.
    if (holder := unit.world.agents.live.get(session)) and (unit.root.preset or len(session) >= 8):
        yield keep(Code.IN_USE, f"its session {session} {holder}")


@lru_cache(maxsize=64)
def _is_in_a_program(path: str) -> bool:
    return locations.is_in_program(path) or locations.is_global_package(path)


def _of_programs_in(unit: IndexedUnit, folder: MeasuredPath) -> Iterator[Objection]:
    if _is_in_a_program(folder.path if folder.is_folder else parent(folder.path)):
        yield _INSTALLED
    packages = (
        part.path for part in unit.scratch_in(folder) if locations.is_global_package(part.path, part.rule)
    )
    for path in chain(unit.facts.tree.programs, packages):
        # A clone's own `.claude/skills` is in git.
        if not within(unit.repositories.above(path) or "", folder.path):
            yield keep(Code.INSTALLED, f"holds an installed program ({inner(path, folder.path)})")
            return


def _is_listed_log(unit: IndexedUnit, part: MeasuredPath) -> bool:
    root = unit.root
    if part.role is not PathRole.LOG or (root.preset and file_rules.DATABASE_FILE.search(part.path)):
        return False
    if SUBAGENTS in root.pattern:
        session, agents = parent_session(part.path), unit.world.agents
        if session in agents.resumable or session in agents.live:
            return False
    return not root.pattern or matches_parts(relative(part.path, root.path), root.pattern)


def _log(unit: IndexedUnit, file: MeasuredPath) -> Item:
    root = unit.root

    def objections() -> Iterator[Objection]:
        around = unit.repositories.above(file.path)
        if around and within(around, root.path) and not (root.preset and around == root.path):
            yield keep(Code.TRACKED, "part of a checkout, not a log")
        if _is_in_a_program(parent(file.path)):
            yield _INSTALLED
        yield from chain(_of_session(unit, file), unit.of_checkout_around(file))
        yield from unit.of_other_checkout_around(file)
        if file.why_no_log:
            yield review(Code.NOT_A_LOG, f"it may be no log: {file.why_no_log}")
        yield from unit.of_scratch_inside(file)

    return unit.item(
        kind=KIND,
        shape=Shape.LOG,
        rule="transcript" if root.behaviour.holds_transcripts else "log",
        target=file,
        task=file,
        objections=objections(),
        newest=max(file.newest, file.arrived),
        loss=None if root.behaviour.holds_transcripts else Loss.LOG,
        row_group=root.path if root.preset else "",
        limit=unit.limit,
    )


def _run(unit: IndexedUnit, folder: MeasuredPath) -> Item:
    """Return the item for a run's or a session's scratch. Unsaved git work keeps only a session's."""
    run, older_than = unit.runs[folder.path], unit.config.older_than
    limit = BEHAVIOURS[RootKind.TEMP].default_max_age if older_than is None else older_than
    what = "an abandoned run" if run.state is RunState.ABANDONED else "a failed run"
    of_session = isinstance(run, AgentSession)
    what = "an ended session" if of_session else what
    # A job may empty its scratch by making it anew. Once it has ended, nobody should.
    replaced = folder.identity[1] != run.scratch_inode and run.state not in _LIVE
    young = run.state not in _LIVE and unit.world.now - folder.newest < limit
    objections = [review(Code.REPLACED, "this is not the folder that the run made")] if replaced else []
    for path in unit.repositories.below(folder.path):
        if outside := [
            worktree for worktree in unit.git[path].worktrees if not within(worktree, folder.path)
        ]:
            text = f"repository {inner(path, folder.path)} has a worktree at {outside[0]}"
            objections.append(keep(Code.HAS_WORKTREE, text))
        elif of_session and unit.git[path].linked:
            objections += git_objections.of_unsaved_work(unit.git[path])
        elif of_session:
            objections += git_objections.of_inner_repository(unit.git[path], folder.path, in_scratch=False)
    item = unit.item(
        kind=KIND,
        shape=Shape.RUN,
        rule="session scratch" if of_session else "run scratch",
        target=folder,
        task=folder,
        objections=objections,
        newest=folder.newest,
        limit=limit,
        timing=[review(Code.TOO_YOUNG, f"scratch of {what}, under the {words.span(limit)} limit")]
        if young
        else [],
        why_it_may_go="its job has ended" if run.state is RunState.ENDING else f"expired scratch of {what}",
        way_back=None if of_session else "run the job again",
        loss=None if of_session else Loss.DEPENDENCIES,
    )
    return with_proof(unit, item, folder) if of_session else item


def _leftover(unit: IndexedUnit, folder: MeasuredPath) -> Item:
    """Return the item for what an interrupted purge left.

    Deleting disturbs the times of folders, so only a newer file shows new work.
    """
    record, objections = unit.leftovers[folder.path], []
    if folder.identity[1] != record.identity[1]:
        objections.append(keep(Code.REPLACED, "this is not the folder that the journal names"))
    if folder.newest_file > record.begun:
        objections.append(review(Code.WRITTEN_TO, "written to since the purge was interrupted"))
    return unit.item(
        kind=KIND,
        shape=Shape.LEFTOVER,
        rule="leftover",
        target=folder,
        task=folder,
        objections=objections,
        newest=max(folder.newest_file, record.begun),
        limit=0,
        timing=[],
        why_it_may_go=f"the rest of {name_of(record.path)}, whose purge was interrupted",
    )
