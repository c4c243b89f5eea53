"""Delete one item: journal it, save what is unproven to a shelf, and take its steps.

Every deletion of a user's files passes through `Deleter.delete`. Its only caller is `engine/apply.py`, which
has judged the item again a moment before.
"""

import errno
import os
import stat
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple, assert_never

from hygiene_tui.actions import trash, worktrees
from hygiene_tui.actions.records import RemovalRecorder, with_detail
from hygiene_tui.actions.remove import empty_folder, find_subtrees, first_written, parent_of, remove_subtrees
from hygiene_tui.actions.run_work import RunWorkSaver
from hygiene_tui.actions.shelving import save
from hygiene_tui.actions.shelving.saver import ItemSaver, steps_to_save
from hygiene_tui.core import words
from hygiene_tui.core.errors import HygieneError, cause, cause_and_file
from hygiene_tui.core.facts.processes import Uses
from hygiene_tui.core.facts.walk import identity_of
from hygiene_tui.core.facts.world import UnfinishedRemoval
from hygiene_tui.core.item import Item, ItemType
from hygiene_tui.core.paths import inner, join, name_of, parent, upwards
from hygiene_tui.core.report import ItemResult, Outcome
from hygiene_tui.core.rules.file_rules import KEEP_MARKER
from hygiene_tui.core.steps import (
    DropShelf,
    EmptyLog,
    FinishRemoval,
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
from hygiene_tui.store.journal import NO_ROOM
from hygiene_tui.store.shelves import read_shelf
from hygiene_tui.system import children, host
from hygiene_tui.system.container_engine import connection
from hygiene_tui.system.git.strict_git import StrictGit
from hygiene_tui.system.processes.in_use import read_uses
from hygiene_tui.system.walk.units import undisturbed_times
from hygiene_tui.system.walk.workers import Workers

_FEW_FILES = 300  # a folder with no more goes in a moment
_FILES_PER_HELPER_CALL, _MOST_HELPER_CALLS = 10_000, 32
_USES_SERVE_FOR = 0.5  # seconds; a folder may have thousands of parts
_ENGINE_TIMEOUT = 600  # seconds for a container engine to remove something
_RECORDS_AT_ONCE = 200  # of build cache; their ids travel in the request's address


class _ReplacedError(Exception):
    """The path now names another file or folder than the one that was judged."""

    def __init__(self) -> None:
        super().__init__("replaced since the preview")


class _WorktreeLock(NamedTuple):
    path: str
    content: bytes
    written: float


class Deleter:
    """The deletion of one item."""

    def __init__(
        self, item: Item, recorder: RemovalRecorder, work_saver: RunWorkSaver, workers: Workers
    ) -> None:
        self._item, self._recorder, self._work_saver, self._workers = item, recorder, work_saver, workers
        self._record = recorder.record_of(item)  # what the journal says if we are killed
        self._saver: ItemSaver | None = None
        self._removed_lock: _WorktreeLock | None = None
        self._may_be_partly_gone = False  # some of it may be gone, whatever the outcome

    def delete(self, steps: Sequence[Step], now: float) -> ItemResult:
        """Journal, save what is unproven and take the steps, until one fails. Raises for an unknown step."""
        item, state = self._item, self._recorder.state_folder
        *earlier, last = steps
        staying = last.staying if isinstance(last, RemoveParts) else ()
        if not isinstance(steps[0], SaveShelf):  # `shelve` brings its own, which saves more
            earlier = [*steps_to_save(item, state, now, self._work_saver, staying), *earlier]
        if staying:
            self._record = replace(self._record, is_partial=True)
        self._recorder.begin(self._record)
        if self._record.recipes and not self._recorder.is_written and not item.saving.on_its_disk:
            detail = f"its recipe cannot be recorded; free some space in {state} first"
            return replace(self._result(Outcome.FAILED, detail), recipes=())

        for step in earlier:
            result = self._take(step)
            if result.outcome is not Outcome.DELETED:
                return self._conclude(result, not isinstance(step, RemoveTree) or self._saved_files_remain())
        # What went so far, such as a link beside it, may be no part of its shelf.
        self._may_be_partly_gone = False
        result = self._take(last)
        if self._may_be_partly_gone:
            return self._conclude(result, is_in_place=False)
        # Git may refuse, and a tool's clean-up may pass the saved files by.
        has_removed = any(isinstance(step, RemoveTree) for step in earlier)
        is_untouched = result.outcome is Outcome.SKIPPED and not has_removed
        return self._conclude(result, is_untouched or self._saved_files_remain())

    def _take(self, step: Step) -> ItemResult:
        """Take one step. The outcome is `deleted` if the step worked, even one that deletes nothing."""
        try:
            match step:
                case SaveShelf():
                    return self._save(step)
                case RemoveTree():
                    return self._remove_tree(step)
                case RemoveParts():
                    return self._remove_parts(step)
                case RemoveWorktree():
                    return self._remove_worktree(step)
                case FinishRemoval():
                    return self._finish_removal(step.tree)
                case RemoveLock(file):
                    content, written = host.read_bytes(file.path), os.lstat(file.path).st_mtime
                    self._removed_lock = _WorktreeLock(file.path, content, written)
                    return self._remove_tree(file)
                case EmptyLog():
                    with _checked_parent(step.tree) as (folder, _):
                        return self._result(
                            Outcome.EMPTIED, _cut_log_to_its_end(folder, step.tree, step.keep)
                        )
                case DropShelf():
                    save.drop(read_shelf(step.folder))
                case RemoveImage():
                    _remove_image(step)
                case RemoveBuildCache():
                    _remove_build_cache(step)
                case RunTool():
                    # From a neutral folder, so that no project's settings redirect it.
                    children.call(step.command, env=step.env, cwd="/", timeout=step.timeout)
                case _:
                    assert_never(step)
        except _ReplacedError as error:
            return self._result(Outcome.SKIPPED, str(error))
        except OSError as error:
            return self._result(Outcome.FAILED, cause_and_file(error))
        except HygieneError as error:
            return self._result(Outcome.FAILED, str(error))
        return self._result(Outcome.DELETED)

    def _result(self, outcome: Outcome, detail: str = "") -> ItemResult:
        return replace(self._record, outcome=outcome, detail=detail)

    # Before and after

    def _save(self, step: SaveShelf) -> ItemResult:
        try:
            saver = ItemSaver(self._item, step)
            if not step.optional:
                self._saver = saver
            change = saver.save()
            if change and not step.optional:
                return self._result(Outcome.SKIPPED, change)
            self._record = saver.named_in(self._record)
            self._recorder.begin(self._record)
        except (OSError, HygieneError):
            if not step.optional:
                raise
        return self._result(Outcome.DELETED)

    def _saved_files_remain(self) -> bool:
        return self._saver is not None and self._saver.is_in_place()

    def _conclude(self, result: ItemResult, is_in_place: bool) -> ItemResult:
        """Return the item's last result. `is_in_place` means that all that was to be saved is still there."""
        item, saver = self._item, self._saver
        if result.outcome is not Outcome.DELETED:
            self._put_lock_back()
            if is_in_place and not (saver and saver.deleted_proven_files):
                result = replace(result, recipes=())  # there is nothing to make again
        elif item.item_type is ItemType.RUN:
            result = with_detail(result, self._work_saver.after_deleting(item.path, result.shelf))
        return saver.concluded(result, is_in_place) if saver else result

    def _put_lock_back(self) -> None:
        """Without its stale lock, the next purge would take the worktree unasked."""
        lock = self._removed_lock
        if lock and os.path.lexists(self._item.path) and not os.path.lexists(lock.path):
            with suppress(OSError):
                write_atomically(lock.path, lock.content, 0o644, follow=False)
                os.utime(lock.path, (lock.written, lock.written))

    # A file or a folder

    def _remove_tree(self, tree: RemoveTree) -> ItemResult:
        """Unlink a file. Rename a folder and then empty it, as half a `node_modules` would pass for whole."""
        with _checked_parent(tree) as (folder, is_folder):
            if not is_folder:
                trash.unlink_keeping_mtime(folder, tree)
                return self._result(Outcome.DELETED)
            removal = trash.planned_removal(folder, tree)
            saved_work = self._work_saver.before_deleting(self._item)
            removal = self._rename(folder, removal)
            # Only now can no write by path slip in behind the comparison.
            saver = self._saver if tree.path == self._item.path else None
            if saver and (change := saver.change_in(removal.trash)):
                return self._rename_back(folder, removal, change)
            return self._empty_renamed(folder, tree, removal, saved_work)

    def _rename(self, folder: int, removal: UnfinishedRemoval) -> UnfinishedRemoval:
        """Record the removal, and give the folder its trash name.

        Returns the record. On a full disk the folder may keep its name, and the record then says so.
        """
        self._recorder.begin(self._record, removal)
        try:
            with trash.keeping_mtime(folder, removal.parent_mtime_ns):
                os.rename(name_of(removal.path), name_of(removal.trash), src_dir_fd=folder, dst_dir_fd=folder)
        except OSError as error:
            self._recorder.forget(removal)
            if error.errno not in NO_ROOM:
                raise
            removal = replace(removal, trash=removal.path)
            self._recorder.begin(self._record, removal)
        return removal

    def _rename_back(self, folder: int, removal: UnfinishedRemoval, why: str) -> ItemResult:
        self._recorder.forget(removal)  # first, so that no later purge finishes it
        if trash.rename_back(folder, removal):
            return self._result(Outcome.SKIPPED, why)
        return self._result(Outcome.FAILED, f"{why}, and its path was taken; it is whole at {removal.trash}")

    def _finish_removal(self, tree: RemoveTree) -> ItemResult:
        with _checked_parent(tree) as (folder, _):
            removal = self._recorder.unfinished[tree.path]
            if removal.trash in removal.common_dirs:
                worktrees.repair_record(removal.path, removal.trash)
            if undisturbed_times([removal]):
                trash.set_mtime(folder, removal.parent_mtime_ns)
            return self._empty_renamed(folder, tree, removal)

    def _empty_renamed(
        self, folder: int, tree: RemoveTree, removal: UnfinishedRemoval, note: str = ""
    ) -> ItemResult:
        self._may_be_partly_gone = True
        name = name_of(removal.trash)
        try:
            if tree.files > _FEW_FILES:
                self._remove_most_in_helpers(folder, tree, removal.trash)
            empty_folder(folder, name, tree.identity)
            with trash.keeping_mtime(folder, os.fstat(folder).st_mtime_ns):
                os.rmdir(name, dir_fd=folder)
        except OSError as error:
            where = error.filename or name_of(self._item.path)
            return self._result(Outcome.FAILED, f"{cause(error)} ({where}); the rest is at {removal.trash}")
        problem = self._recorder.close(removal)
        return with_detail(self._result(Outcome.DELETED, problem), note)

    def _remove_most_in_helpers(self, folder: int, tree: RemoveTree, path: str) -> None:
        """Remove a big tree's subtrees in parallel. Threads alone would wait for the interpreter's lock."""
        calls = min(2 + tree.files // _FILES_PER_HELPER_CALL, _MOST_HELPER_CALLS)
        subtrees = find_subtrees(folder, name_of(path), tree.identity, wanted=2 * calls)
        with ThreadPoolExecutor(self._workers.count, "remove") as pool:
            for start in range(min(calls, len(subtrees))):
                share = subtrees[start::calls]
                pool.submit(self._workers.finish, remove_subtrees, path, tree.identity, share, os.getpid())

    # A worktree

    def _remove_worktree(self, step: RemoveWorktree) -> ItemResult:
        with _checked_parent(step.tree) as (folder, _):
            removal = trash.planned_removal(folder, step.tree)
            removal = replace(removal, common_dirs={removal.trash: step.common_dir})
            # Filters in the worktree's own configuration must be disarmed too, but git cannot stand in it.
            git = StrictGit(self._item.path)
            git.folder = step.common_dir
            self._recorder.begin(self._record, removal)
            problem = worktrees.remove(git, folder, removal, partial(self._recorder.forget, removal))
        return self._result(Outcome.FAILED if problem else Outcome.DELETED, problem)

    # Parts of a folder that stays

    def _remove_parts(self, step: RemoveParts) -> ItemResult:
        top, saver = self._item.path, self._saver
        check = _PartCheck(saver.since if saver and saver.deleted_proven_files else step.judged_at)
        problems = []
        for part in step.parts:
            try:
                problem = check.objection(part.path) or self._remove_part(part)
            except _ReplacedError as error:
                problem = str(error)
            except OSError as error:  # a part may have gone to make room for the shelf
                problem = cause_and_file(error) if os.path.lexists(part.path) else ""
            if problem:
                problems.append(f"{inner(part.path, top)} ({problem})")
        if len(problems) == len(step.parts):
            return self._result(Outcome.SKIPPED, f"nothing could go: {words.some(problems, 1)}")
        self._may_be_partly_gone = True
        if problems:
            return self._result(Outcome.FAILED, f"the rest went, but not {words.some(problems)}")
        return self._result(
            Outcome.DELETED, f"left {words.some([inner(path, top) for path in step.staying])}"
        )

    def _remove_part(self, part: RemoveTree) -> str:
        """Return why it did not go, if it did not."""
        if part.files > _FEW_FILES:
            result = self._remove_tree(part)
            return "" if result.outcome is Outcome.DELETED else result.detail
        # There may be thousands of small parts, too many to rename and record each.
        with _checked_parent(part) as (folder, is_folder):
            if is_folder:
                empty_folder(folder, name_of(part.path), part.identity)
                with trash.keeping_mtime(folder, trash.mtime_to_keep(folder, part)):
                    os.rmdir(name_of(part.path), dir_fd=folder)
            else:
                trash.unlink_keeping_mtime(folder, part)
        return ""


@contextmanager
def _checked_parent(tree: RemoveTree) -> Iterator[tuple[int, bool]]:
    """Open the tree's parent through no link. Yield it, and whether the tree is a folder.

    Raises _ReplacedError unless the name still leads to what was judged, and OSError.
    """
    with parent_of(tree.path) as folder:
        info = os.lstat(name_of(tree.path), dir_fd=folder)
        if identity_of(info) != tree.identity:
            raise _ReplacedError
        yield folder, stat.S_ISDIR(info.st_mode)


class _PartCheck:
    """Checks each part of a folder once more, just before it goes."""

    def __init__(self, since_ns: int) -> None:
        self._since_ns, self._uses, self._uses_expire = since_ns, Uses(), 0.0

    def objection(self, part: str) -> str:
        """Return what has written, protected or opened the part since it was judged. Raises OSError."""
        if written := first_written(part, self._since_ns):
            return f"{inner(written, part)} was written to"
        if time.monotonic() > self._uses_expire:
            self._uses = read_uses()
            self._uses_expire = time.monotonic() + _USES_SERVE_FOR
        if any(os.path.lexists(join(folder, KEEP_MARKER)) for folder in upwards(parent(part))):
            return f"it is now protected by {KEEP_MARKER}"
        return self._uses.error or next((f"it is now {use}" for use in self._uses.inside(part)), "")


def _cut_log_to_its_end(folder: int, tree: RemoveTree, keep: int) -> str:
    """Move the last `keep` bytes to the start and cut off the rest, so writers carry on. Raises OSError.

    Returns what was kept, in words. No free block is needed. A line written during the move is lost.
    """
    fd = os.open(name_of(tree.path), os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    try:
        info = os.fstat(fd)
        if identity_of(info) != tree.identity:
            raise OSError(errno.ESTALE, "it was replaced at the last moment")
        tail = os.pread(fd, keep, max(0, info.st_size - keep))
        # Overwriting first means that a kill at any point leaves the end in the file.
        written = _write_at_start(fd, tail)
        if written < len(tail):  # the start was a hole, or this filesystem copies on write
            os.ftruncate(fd, 0)
            os.fsync(fd)  # some filesystems free the blocks only now
            written = _write_at_start(fd, tail)
        else:
            os.ftruncate(fd, written)
    finally:
        os.close(fd)
    if written < len(tail):
        return f"the disk had room for only {words.size(written)} of its last {words.size(len(tail))}"
    return f"its last {words.size(written)} is kept in the file"


def _write_at_start(fd: int, data: bytes) -> int:
    """Return how many bytes there was room for."""
    try:
        return os.pwrite(fd, data, 0)
    except OSError as error:
        if error.errno in NO_ROOM:
            return 0
        raise


def _remove_image(step: RemoveImage) -> None:
    """Never by force, which would take the image's containers too. Raises HygieneError if it stays."""
    from docker.errors import APIError

    with connection(_ENGINE_TIMEOUT) as client:
        # The engine's own pruning would also take a parent that is protected.
        for name in step.names:
            client.remove_image(name, force=False, noprune=True)
        for base in step.parents:
            try:
                # By id, even an unforced removal takes an image that has just been given a tag.
                if client.inspect_image(base).get("RepoTags"):
                    break
                client.remove_image(base, force=False, noprune=True)
            except APIError:  # another image is built on it, and so on the rest
                break


def _remove_build_cache(step: RemoveBuildCache) -> None:
    """Raises HygieneError if any record stays."""
    kept = set(step.ids)
    with connection(_ENGINE_TIMEOUT) as client:
        for start in range(0, len(step.ids), _RECORDS_AT_ONCE):
            # The filter takes a single value, which is a regular expression.
            pattern = f"^({'|'.join(step.ids[start : start + _RECORDS_AT_ONCE])})$"
            kept -= set(client.prune_builds(filters={"id": pattern}, all=True).get("CachesDeleted") or ())
    if kept:
        raise HygieneError(
            f"the engine kept {len(kept):,} of {words.count(len(step.ids), 'record')}:"
            " a build or other build cache needs them"
        )
