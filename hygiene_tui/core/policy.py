"""Give every candidate in one area its verdict. Previews and purges both call `judge`."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

from hygiene_tui.core import git_objections, guards, words
from hygiene_tui.core.config import LIMITS, Config, Kind
from hygiene_tui.core.facts import Facts, Note, Part, Role, World
from hygiene_tui.core.model import Findings, Form, Item, Task, Worktree
from hygiene_tui.core.objection import INSTALLED, NOT_OWNED, TOO_YOUNG, Objection, Verdict, keep, review
from hygiene_tui.core.paths import PathSet, inner, matches_parts, name_of, overlap, parent, relative, within
from hygiene_tui.core.rules import DATABASE_FILE, DUMP, KEEP_MARKER, is_installed
from hygiene_tui.core.runs import RunState

_LIVE = (RunState.RUNNING, RunState.ENDING)


def judge(facts: Facts, world: World, config: Config) -> Findings:
    return Findings() if facts.tree.missing else _Judge(facts, world, config).findings()


class _Judge:
    def __init__(self, facts: Facts, world: World, config: Config) -> None:
        self.area, self.root, self.git = facts.area, facts.area.root, facts.git
        self.world, self.config = world, config
        self.top, self.parts = facts.tree.top, facts.tree.parts
        self.limit = config.limit(self.root)
        self.protected = PathSet((*facts.tree.protected, *world.claims.protected))
        self.checkouts = {part.path: part for part in self.parts if part.role is Role.CHECKOUT}
        self.repositories = PathSet(self.git)
        self.scratch = {part.path: part for part in self.parts if part.role is Role.SCRATCH}
        self.scratch_paths = PathSet(self.scratch)
        self.installed = {path for path, part in self.scratch.items() if is_installed(path, part.rule)}
        self.runs = {run.scratch: run for run in world.claims.runs if overlap(run.folder, self.top.path)}
        self.leftovers = {each.trash: each for each in world.claims.leftovers}
        # A record may have been closed since the walk.
        records = {Role.RUN: self.runs.keys(), Role.LEFTOVER: self.leftovers.keys()}
        self.claimed = [part for part in self.parts if part.path in records.get(part.role, ())]

    def findings(self) -> Findings:
        if self.root.kind is Kind.TOOL or self.area.loose:
            return Findings((self._task(self.top, []),) if self.top.files else ())
        claimed = PathSet(part.path for part in self.claimed)
        linked = [part for path, part in self.checkouts.items() if self.git[path].linked]
        worktrees = [self._worktree(part) for part in linked if not claimed.above(part.path)]
        items = [*map(self._claimed, self.claimed), *worktrees]
        if not claimed.above(self.top.path):
            items += self._by_kind(worktrees)
        rows = tuple(
            Worktree(
                it.worktrees[0],
                it.size,
                it.newest,
                it.expires <= self.world.now,
                it.objections,
                it.why_it_may_go,
            )
            for it in worktrees
        )
        return Findings(tuple(self._task(unit, items) for unit in self._units()), tuple(items), rows)

    def _by_kind(self, worktrees: list[Item]) -> Iterable[Item]:
        match self.root.kind:
            case Kind.TASKS:
                return [self._scratch(part, self.top) for part in self.scratch.values()]
            case Kind.REPOS:
                return [
                    self._scratch(part, unit) for unit in self._units() for part in self._scratch_in(unit)
                ]
            case Kind.LOGS:
                return [self._log(part) for part in self.parts if self._is_listed_log(part)]
            case Kind.TEMP if not any(item.path == self.top.path for item in worktrees):
                return [self._temp(worktrees)]
        return []

    def _units(self) -> list[Part]:
        if self.root.kind is Kind.REPOS:
            found = PathSet(self.checkouts)
            return [part for path, part in self.checkouts.items() if found.is_outermost(path)]
        return [] if self.root.kind is Kind.WORKTREE else [self.top]

    def _scratch_in(self, folder: Part) -> list[Part]:
        return [self.scratch[path] for path in self.scratch_paths.below(folder.path)]

    def _newest(self, unit: Part) -> float:
        """A commit in a worktree is activity, though it touches no file there."""
        inside = (self.git[path] for path in self.repositories.below(unit.path))
        return max([unit.newest, *(git.last_moved for git in inside if git.linked)])

    def _risk(self, folder: Part) -> str:
        return next((part.rule.risk for part in self._scratch_in(folder) if part.rule and part.rule.risk), "")

    def _task(self, unit: Part, items: list[Item]) -> Task:
        size, files, newest = unit.size, unit.files, self._newest(unit)
        if self.root.kind is Kind.TEMP:
            scratch = size
        elif self.root.kind is Kind.LOGS:
            scratch = sum(item.size for item in items if item.form is Form.LOG)
            if self.root.pattern:
                size, files, newest = scratch, len(items), max((item.newest for item in items), default=0)
        else:
            found = (
                item for item in items if item.form is not Form.WORKTREE and within(item.path, unit.path)
            )
            scratch = sum(item.size for item in found if item.path not in self.installed)
        expiries = [item.expires for item in items if item.unit == unit.path or self.root.kind is Kind.LOGS]
        unreadable = unit.notes.get(Note.UNREADABLE)
        users = () if self.area.loose else self.world.uses.inside(unit.path)
        return Task(
            unit.path,
            self.area,
            size,
            min(scratch, size),
            files,
            newest,
            expires=min(expiries, default=None),
            users=tuple({use.pid: use for use in users if not use.ours}.values()),
            risk=self._risk(unit),
            problem=f"cannot read {inner(unreadable, unit.path)}" if unreadable else "",
            checkouts=tuple(self.git[path] for path in self.checkouts if within(path, unit.path)),
        )

    def _item(
        self,
        form: Form,
        rule: str,
        target: Part,
        unit: Part,
        own: Iterable[Objection],
        *,
        newest: float,
        limit: float,
        timing: Iterable[Objection] | None = None,
        otherwise: str = "",
    ) -> Item:
        """`own` is about what the target holds, `timing` about whether it is due."""
        expired = f"idle {words.span(self.world.now - newest)}, past the {words.span(limit)} limit"
        doubt = [review(NOT_OWNED, self.root.doubt)] if self.root.doubt and form is not Form.RUN else []
        if timing is None:
            timing = guards.of_age(
                newest, limit, self.world.now, Verdict.KEEP if self.root.evidence else Verdict.REVIEW
            )
        inside = [self.git[path] for path in self.repositories.below(target.path)]
        return Item(
            path=target.path,
            form=form,
            rule=rule,
            objections=tuple(dict.fromkeys(chain(self._guards(target, unit), own, timing, doubt))),
            why_it_may_go=otherwise or expired,
            size=target.size,
            newest=newest,
            expires=newest + limit,
            way_back="build it again" if form in (Form.SCRATCH, Form.TEMP, Form.RUN) else None,
            unit=unit.path,
            area=self.area,
            identity=target.identity,
            files=target.files,
            linked=target.linked,
            own_newest=target.newest,
            risk=self._risk(target),
            worktrees=tuple(git for git in inside if git.linked),
        )

    def _guards(self, target: Part, unit: Part) -> Iterator[Objection]:
        """What stops any deletion, whatever its rule."""
        if self.world.claims.error:
            yield keep("probe-failed", self.world.claims.error)
        if found := self.protected.touching(target.path):
            how = "by you" if found in self.world.claims.protected else f"by {KEEP_MARKER} or `protect`"
            yield keep(
                "protected",
                f"protected {how}" + ("" if found == target.path else f" at {inner(found, unit.path)}"),
            )
        if any(overlap(path, target.path) for path in self.world.claims.own):
            yield keep("own-files", "holds hygiene's own configuration or state")
        for mount in self.world.mounts.below(target.path):
            yield guards.of_mount(mount, target.path)
        yield from guards.of_use(self.world.uses, target.path, unit.path)
        yield from guards.of_contents(target, unit)
        for run in self.runs.values():
            if run.state is RunState.RUNNING and overlap(run.folder, target.path):
                yield keep("in-use", f"its job is running, pid {run.wrapper.pid}")

    def _of_checkout_around(self, target: Part) -> Iterator[Objection]:
        if "/.git/" in f"{target.path}/":
            yield keep("vcs-store", "part of a git repository")
        if around := self.repositories.above(parent(target.path)):
            yield from git_objections.of_enclosing_checkout(self.git[around], target.path)

    def _of_scratch_inside(self, folder: Part) -> Iterator[Objection]:
        yield from guards.of_valuables(folder)
        for part in self._scratch_in(folder):
            if part.rule == DUMP and part.path not in self._tracked_around(part):
                yield review(
                    "dump", f"a database dump may be the only copy ({inner(part.path, folder.path)})"
                )

    def _tracked_around(self, part: Part) -> frozenset[str]:
        around = self.repositories.above(parent(part.path))
        return self.git[around].tracked if around else frozenset()

    def _scratch(self, target: Part, unit: Part) -> Item:
        def own() -> Iterator[Objection]:
            if target.path in self.installed:
                yield keep(INSTALLED, "part of an installed program, not scratch")
            yield from self._of_checkout_around(target)
            for path in self.repositories.below(target.path):
                if self.git[path].linked:
                    yield keep("holds-repository", f"holds the worktree {inner(path, target.path)}")
                yield from git_objections.of_inner_repository(self.git[path], target.path, in_scratch=True)
            yield from self._of_scratch_inside(target)

        newest = self._newest(unit)
        timing = list(guards.of_age(newest, self.limit, self.world.now))
        if self.root.kind is Kind.REPOS and not self.root.doubt:
            timing.append(review(NOT_OWNED, "scratch in a `repos` root waits for a person"))
        rule = target.rule.label if target.rule else ""
        return self._item(
            Form.SCRATCH, rule, target, unit, own(), newest=newest, limit=self.limit, timing=timing
        )

    def _temp(self, worktrees: list[Item]) -> Item:
        top = self.top

        def own() -> Iterator[Objection]:
            yield from self._of_checkout_around(top)
            for item in worktrees:
                if item.verdict is not Verdict.PURGE:
                    yield from (
                        replace(each, text=f"worktree {inner(item.path, top.path)}: {each.text}")
                        for each in item.objections
                    )
            for path in self.repositories.below(top.path):
                if not self.git[path].linked:
                    yield from git_objections.of_inner_repository(self.git[path], top.path, in_scratch=False)
            yield from self._of_scratch_inside(top)

        return self._item(Form.TEMP, "temp", top, top, own(), newest=top.newest, limit=self.limit)

    def _is_listed_log(self, part: Part) -> bool:
        if part.role is not Role.LOG or (self.root.preset and DATABASE_FILE.search(part.path)):
            return False
        return not self.root.pattern or matches_parts(relative(part.path, self.root.path), self.root.pattern)

    def _log(self, file: Part) -> Item:
        def own() -> Iterator[Objection]:
            around = self.repositories.above(file.path)
            if around and within(around, self.root.path) and not self.root.preset:
                yield keep("tracked", "part of a checkout, not a log")
            yield from self._of_checkout_around(file)
            if DATABASE_FILE.search(file.path):
                yield review("not-a-log", "a database, not a log")
            yield from self._of_scratch_inside(file)

        rule = "transcript" if self.root.evidence else "log"
        return self._item(Form.LOG, rule, file, file, own(), newest=file.newest, limit=self.limit)

    def _worktree(self, folder: Part) -> Item:
        git = self.git[folder.path]
        newest, limit = max(folder.newest, git.last_moved), self.config.worktree_limit(self.root)

        def own() -> Iterator[Objection]:
            yield from git_objections.of_worktree(git)
            for path in self.repositories.below(folder.path):
                if path != folder.path:
                    yield keep("holds-repository", f"holds another repository ({inner(path, folder.path)})")
            if folder.path == self.root.path and self.root.kind is not Kind.WORKTREE:
                yield review("is-root", "it is the root itself")
            yield from self._of_scratch_inside(folder)

        return self._item(Form.WORKTREE, "worktree", folder, folder, own(), newest=newest, limit=limit)

    def _claimed(self, folder: Part) -> Item:
        return self._run(folder) if folder.role is Role.RUN else self._leftover(folder)

    def _run(self, folder: Part) -> Item:
        """The job was told that this folder is scratch, so its checkouts and dumps are too."""
        run = self.runs[folder.path]
        limit = LIMITS[Kind.TEMP] if self.config.older_than is None else self.config.older_than
        what = "an abandoned run" if run.state is RunState.ABANDONED else "a failed run"
        # A job may empty its scratch by making it anew. Once it has ended, nobody should.
        replaced = folder.identity[1] != run.scratch_inode and run.state not in _LIVE
        young = run.state not in _LIVE and self.world.now - folder.newest < limit
        own = [review("replaced", "this is not the folder that the run made")] if replaced else []
        for path in self.repositories.below(folder.path):
            if outside := [each for each in self.git[path].worktrees if not within(each, folder.path)]:
                own.append(
                    keep(
                        "has-worktree",
                        f"repository {inner(path, folder.path)} has a worktree at {outside[0]}",
                    )
                )
        return self._item(
            Form.RUN,
            "run scratch",
            folder,
            folder,
            own,
            newest=folder.newest,
            limit=limit,
            timing=[review(TOO_YOUNG, f"scratch of {what}, under the {words.span(limit)} limit")]
            if young
            else [],
            otherwise="its job has ended" if run.state is RunState.ENDING else f"expired scratch of {what}",
        )

    def _leftover(self, folder: Part) -> Item:
        """Deleting disturbs the times of folders, so only a newer file shows new work."""
        record = self.leftovers[folder.path]
        own = (
            [review("written-to", "written to since the purge was interrupted")]
            if folder.newest_file > record.begun
            else []
        )
        if folder.identity[1] != record.identity[1]:
            own = [keep("replaced", "this is not the folder that the journal names")]
        return self._item(
            Form.LEFTOVER,
            "leftover",
            folder,
            folder,
            own,
            newest=max(folder.newest_file, record.begun),
            limit=0,
            timing=[],
            otherwise=f"the rest of {name_of(record.path)}, whose purge was interrupted",
        )
