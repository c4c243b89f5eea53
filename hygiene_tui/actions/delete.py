"""The one path for every deletion. The caller has judged the item again a moment ago."""

import os
import stat
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import assert_never

from hygiene_tui.actions import containers, logs, trash, worktrees
from hygiene_tui.actions.part_check import PartCheck
from hygiene_tui.actions.records import LockfileHashes, record_of, with_detail
from hygiene_tui.actions.remove import OpenFolder, empty_folder, find_subtrees, identity_of, remove_subtrees
from hygiene_tui.actions.salvage import RunWorkSaver
from hygiene_tui.actions.shelving import save
from hygiene_tui.actions.shelving.saver import ItemSaver, steps_to_save
from hygiene_tui.core import words
from hygiene_tui.core.errors import HygieneError, cause, cause_and_file
from hygiene_tui.core.facts.world import UnfinishedRemoval
from hygiene_tui.core.item import Item, Shape
from hygiene_tui.core.paths import inner, name_of, parent
from hygiene_tui.core.report import ItemResult, Outcome
from hygiene_tui.core.steps import (
    DropShelf,
    EmptyLog,
    FinishLeftover,
    RemoveBuildCache,
    RemoveImage,
    RemoveLock,
    RemoveParts,
    RemoveTree,
    RemoveWorktree,
    RunTool,
    SaveShelf,
    Step,
)
from hygiene_tui.store.files import write_atomically
from hygiene_tui.store.journal import NO_ROOM, Journal
from hygiene_tui.store.shelves import read_shelf, shelves_folder
from hygiene_tui.system import children, host
from hygiene_tui.system.git.strict_git import StrictGit
from hygiene_tui.system.walk.units import undisturbed_times
from hygiene_tui.system.walk.workers import Workers

_FEW_FILES = 300

_Progress = ItemResult | Callable[[], ItemResult]  # the result, or the rest of the work
_Removal = Callable[[int, Item, RemoveTree], _Progress]  # takes the open parent folder


class Deleter:
    def __init__(
        self,
        journal: Journal,
        purge: str,
        workers: Workers,
        salvage: RunWorkSaver,
        clock: Callable[[], float],
    ) -> None:
        self._clock = clock
        self._journal, self._purge, self._workers, self._salvage = journal, purge, workers, salvage
        self._leftovers = {each.trash: each for each in journal.leftovers()}
        self._records: dict[str, ItemResult] = {}  # by path: what was known before each item was touched
        self._savers: dict[str, ItemSaver] = {}  # by path, until the item's result is known
        self._locks: dict[str, tuple[str, bytes, float]] = {}  # by path: the lock that was taken off it
        self._begun: dict[str, ItemResult] = {}  # by path: what the journal has of the present batch
        self._hashes, self._parent = LockfileHashes(), OpenFolder()
        save.remove_drafts(shelves_folder(journal.folder))

    @contextmanager
    def batch(self, items: Sequence[Item]) -> Iterator[None]:
        """Enclose each `delete`. The items share their writes to the journal, and their open folder."""
        self._begun = {}
        with closing(self._parent):
            if len(items) < 2:
                yield
                return
            records = {item.path: record_of(item, self._hashes) for item in items}
            with self._journal.batch(self._purge, records.values()) as is_written:
                self._begun = records if is_written else {}
                yield

    def delete(self, item: Item, steps: Sequence[Step]) -> _Progress:
        """Journal, save what is unproven and take the steps, until one fails. Raises for an unknown step.

        When the last step leaves a renamed folder to be emptied, the call that empties it is returned.
        """
        *first, last = steps
        staying = last.staying if isinstance(last, RemoveParts) else ()
        if not isinstance(steps[0], SaveShelf):  # `shelve` saves more
            first[:0] = steps_to_save(item, self._journal.folder, self._clock(), self._salvage, staying)
        record = record_of(item, self._hashes)
        record = self._records[item.path] = replace(record, is_partial=True) if staying else record
        if self._begun.pop(item.path, None) != record:
            self._begin(item, None)
        if record.recipes and not self._journal.is_written and not item.saving.on_its_disk:
            detail = f"its recipe cannot be recorded; free some space in {self._journal.folder} first"
            return replace(self._result(item, Outcome.FAILED, detail), recipes=())
        for step in first:
            outcome = self._take(item, step)
            result = outcome if isinstance(outcome, ItemResult) else outcome()
            if result.outcome is not Outcome.DELETED:
                saver = self._savers.get(item.path)
                is_in_place = not isinstance(step, RemoveTree) or bool(saver and saver.is_in_place())
                return self._concluded(item, result, is_in_place)
        outcome = self._take(item, last)
        if not isinstance(outcome, ItemResult):
            return lambda: self._concluded(item, outcome(), is_in_place=False)
        saver = self._savers.get(item.path)
        # Git may refuse, and a tool's clean-up may pass the saved files by.
        is_untouched = outcome.outcome is Outcome.SKIPPED and not any(
            isinstance(step, RemoveTree) for step in first
        )
        is_in_place = is_untouched or bool(saver and saver.is_in_place())
        return self._concluded(item, outcome, is_in_place)

    def _result(self, item: Item, outcome: Outcome, detail: str = "") -> ItemResult:
        return replace(self._records[item.path], outcome=outcome, detail=detail)

    def _save(self, item: Item, step: SaveShelf) -> ItemResult:
        with suppress(*((OSError, HygieneError) if step.optional else ())):
            saver = ItemSaver(item, step)
            if not step.optional:
                self._savers[item.path] = saver
            if (change := saver.save()) and not step.optional:
                return self._result(item, Outcome.SKIPPED, change)
            self._records[item.path] = saver.named_in(self._records[item.path])
            self._begin(item, None)
        return self._result(item, Outcome.DELETED)

    def _concluded(self, item: Item, result: ItemResult, is_in_place: bool) -> ItemResult:
        """Return the item's last result. `is_in_place` means that all that was to be saved is still there."""
        saver, went = self._savers.pop(item.path, None), result.outcome is Outcome.DELETED
        lock, reason, written = self._locks.pop(item.path, ("", b"", 0))
        if lock and not went and os.path.lexists(item.path) and not os.path.lexists(lock):
            with suppress(OSError):  # without it, the next purge would take the worktree unasked
                write_atomically(lock, reason, 0o644, follow=False)
                os.utime(lock, (written, written))
        if is_in_place and not went and not (saver and saver.is_thinned):
            result = replace(result, recipes=())  # there is nothing to make again
        if item.shape is Shape.RUN and went:
            result = with_detail(result, self._salvage.after_deleting(item.path, result.shelf))
        return saver.concluded(result, is_in_place) if saver else result

    def _take(self, item: Item, step: Step) -> _Progress:
        try:
            match step:
                case SaveShelf():
                    return self._save(item, step)
                case DropShelf():
                    save.drop(read_shelf(step.folder))
                    return self._result(item, Outcome.DELETED)
                case RemoveTree():
                    return self._in_parent(item, step, self._remove_folder, self._remove_file)
                case RemoveParts():
                    return self._remove_parts(item, step)
                case RemoveLock(file):
                    self._locks[item.path] = (
                        file.path,
                        host.read_bytes(file.path),
                        os.lstat(file.path).st_mtime,
                    )
                    return self._take(item, file)
                case FinishLeftover():
                    return self._in_parent(item, step.tree, self._finish_leftover)
                case RemoveWorktree():
                    return self._in_parent(item, step.tree, partial(self._remove_worktree, step.common_dir))
                case EmptyLog():
                    return self._in_parent(item, step.tree, partial(self._empty_log, step.keep))
                case RemoveImage():
                    containers.remove_image(step)
                    return self._result(item, Outcome.DELETED)
                case RemoveBuildCache():
                    containers.remove_build_cache(step)
                    return self._result(item, Outcome.DELETED)
                case RunTool():
                    # From a neutral folder, so that no project's settings redirect it.
                    children.call(step.command, env=step.env, cwd="/", timeout=step.timeout)
                    return self._result(item, Outcome.DELETED)
                case _:
                    assert_never(step)
        except OSError as error:
            return self._result(item, Outcome.FAILED, cause_and_file(error))
        except HygieneError as error:
            return self._result(item, Outcome.FAILED, str(error))

    def close_finished(self) -> None:
        """Close the records of leftovers that are gone: a purge can die after its last `rmdir`."""
        for leftover in self._leftovers.values():
            # An unmounted disk hides the leftover, and usually its folder too.
            if os.path.lexists(leftover.trash) or not os.path.isdir(parent(leftover.trash)):
                continue
            if undisturbed_times([leftover]):
                with suppress(OSError):
                    os.utime(
                        parent(leftover.trash), ns=(leftover.parent_mtime_ns,) * 2, follow_symlinks=False
                    )
            self._clear(leftover)

    def _begin(self, item: Item, leftover: UnfinishedRemoval | None) -> None:
        self._journal.begin(self._purge, self._records[item.path], leftover)

    def _in_parent(
        self, item: Item, tree: RemoveTree, remove: _Removal, for_file: _Removal | None = None
    ) -> _Progress:
        """Call `remove` with the parent folder, opened through no link, unless the tree was replaced.

        `for_file` takes its place if the tree is no folder.
        """
        folder = self._parent.at(parent(tree.path))
        info = os.lstat(name_of(tree.path), dir_fd=folder)
        if identity_of(info) != tree.identity:
            return self._result(item, Outcome.SKIPPED, "replaced since the preview")
        return (remove if stat.S_ISDIR(info.st_mode) or not for_file else for_file)(folder, item, tree)

    def _remove_file(self, folder: int, item: Item, tree: RemoveTree) -> ItemResult:
        trash.unlink_keeping_mtime(folder, tree)
        return self._result(item, Outcome.DELETED)

    def _remove_folder(self, folder: int, item: Item, tree: RemoveTree) -> _Progress:
        leftover = trash.planned_leftover(folder, tree)
        salvaged = self._salvage.before_deleting(item)
        leftover = self._rename(folder, item, leftover)
        # Only now can no write by path slip in behind the comparison.
        saver = self._savers.get(tree.path)
        if saver and (change := saver.change_in(leftover.trash)):
            self._journal.cleared(self._purge, leftover)  # it must never pass for a leftover
            return (
                self._result(item, Outcome.SKIPPED, change)
                if trash.rename_back(folder, leftover)
                else self._result(
                    item, Outcome.FAILED, f"{change}, and its path was taken; it is whole at {leftover.trash}"
                )
            )
        return partial(self._empty_trash, os.dup(folder), item, tree, leftover, salvaged)

    def _remove_parts(self, item: Item, step: RemoveParts) -> _Progress:
        saver = self._savers.get(item.path)
        check = PartCheck(saver.since if saver and saver.is_thinned else step.judged_at)
        problems = []
        for part in step.parts:
            try:
                problem = check.objection(part.path) or self._remove_part(item, part)
            except OSError as error:  # a part may have gone to make room for the shelf
                problem = cause_and_file(error) if os.path.lexists(part.path) else ""
            if problem:
                problems.append(f"{inner(part.path, item.path)} ({problem})")
        if len(problems) == len(step.parts):
            return self._result(item, Outcome.SKIPPED, f"nothing could go: {words.some(problems, 1)}")
        left = f"left {words.some([inner(path, item.path) for path in step.staying])}"
        result = self._result(item, Outcome.DELETED, left)
        if problems:
            result = self._result(item, Outcome.FAILED, f"the rest went, but not {words.some(problems)}")
        return lambda: result  # as for a renamed folder: it is no longer in place, so its shelf stays

    def _remove_part(self, item: Item, part: RemoveTree) -> str:
        """Return why it did not go, if it did not. A small folder is not worth a record as a leftover."""
        remove = self._remove_folder if part.files > _FEW_FILES else self._remove_small_folder
        outcome = self._in_parent(item, part, remove, self._remove_file)
        result = outcome if isinstance(outcome, ItemResult) else outcome()
        return "" if result.outcome is Outcome.DELETED else result.detail

    def _remove_small_folder(self, folder: int, item: Item, tree: RemoveTree) -> ItemResult:
        empty_folder(folder, name_of(tree.path), tree.identity)
        with trash.keeping_mtime(folder, trash.mtime_to_keep(folder, tree)):
            os.rmdir(name_of(tree.path), dir_fd=folder)
        return self._result(item, Outcome.DELETED)

    def _empty_log(self, keep: int, folder: int, item: Item, tree: RemoveTree) -> ItemResult:
        return self._result(item, Outcome.EMPTIED, logs.cut_to_its_end(folder, tree, keep))

    def _finish_leftover(self, folder: int, item: Item, tree: RemoveTree) -> _Progress:
        leftover = self._leftovers[tree.path]
        if leftover.trash in leftover.common_dirs:
            trash.repair_record(leftover.path, leftover.trash)
        if undisturbed_times([leftover]):
            trash.set_mtime(folder, leftover.parent_mtime_ns)
        return partial(self._empty_trash, os.dup(folder), item, tree, leftover)

    def _rename(self, folder: int, item: Item, leftover: UnfinishedRemoval) -> UnfinishedRemoval:
        """Rename it to its trash name, as half a `node_modules` would pass for a whole one.

        Returns the record. On a full disk the folder may keep its name, and the record then says so.
        """
        self._begin(item, leftover)
        try:
            with trash.keeping_mtime(folder, leftover.parent_mtime_ns):
                os.rename(
                    name_of(leftover.path), name_of(leftover.trash), src_dir_fd=folder, dst_dir_fd=folder
                )
        except OSError as error:
            self._journal.cleared(self._purge, leftover)
            if error.errno not in NO_ROOM:
                raise
            leftover = replace(leftover, trash=leftover.path)
            self._begin(item, leftover)
        return leftover

    def _empty_trash(
        self, folder: int, item: Item, tree: RemoveTree, leftover: UnfinishedRemoval, salvaged: str = ""
    ) -> ItemResult:
        try:
            if tree.files > _FEW_FILES:
                self._remove_in_helpers(folder, tree, leftover.trash)
            empty_folder(folder, name_of(leftover.trash), tree.identity)
            with trash.keeping_mtime(folder, os.fstat(folder).st_mtime_ns):
                os.rmdir(name_of(leftover.trash), dir_fd=folder)
        except OSError as error:
            detail = (
                f"{cause(error)} ({error.filename or name_of(item.path)}); the rest is at {leftover.trash}"
            )
            return self._result(item, Outcome.FAILED, detail)
        finally:
            os.close(folder)
        return self._result(item, Outcome.DELETED, "; ".join(filter(None, (self._clear(leftover), salvaged))))

    def _remove_in_helpers(self, folder: int, tree: RemoveTree, path: str) -> None:
        """Remove most of a big tree in helper processes. Threads would wait for the interpreter's lock."""
        shares = min(2 * (1 + tree.files // 20_000), 32)
        subtrees = find_subtrees(folder, name_of(path), tree.identity, 2 * shares)
        with ThreadPoolExecutor(self._workers.count, "remove") as pool:
            for start in range(min(shares, len(subtrees))):
                pool.submit(
                    self._workers.finish,
                    remove_subtrees,
                    path,
                    tree.identity,
                    subtrees[start::shares],
                    os.getpid(),
                )

    def _clear(self, leftover: UnfinishedRemoval) -> str:
        """Unregister its worktrees and close its record. Returns any problem, in words."""
        problems = [
            worktrees.unregister(path, common_dir) for path, common_dir in leftover.common_dirs.items()
        ]
        self._journal.cleared(self._purge, leftover)
        return "; ".join(filter(None, problems))

    def _remove_worktree(self, common_dir: str, folder: int, item: Item, tree: RemoveTree) -> ItemResult:
        leftover = trash.planned_leftover(folder, tree)
        leftover = replace(leftover, common_dirs={leftover.trash: common_dir})
        # Filters in the worktree's own configuration must be disarmed too, but git cannot stand in it.
        git = StrictGit(item.path)
        git.folder = common_dir
        self._begin(item, leftover)
        cleared = partial(self._journal.cleared, self._purge, leftover)
        problem = worktrees.remove(git, folder, leftover, cleared)
        return self._result(item, Outcome.FAILED if problem else Outcome.DELETED, problem)
