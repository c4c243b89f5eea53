"""Write a removal to the journal, with what it takes to bring each item back and with no secret."""

import hashlib
import os
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from hygiene_tui.actions import worktrees
from hygiene_tui.core.facts.world import UnfinishedRemoval
from hygiene_tui.core.item import Item, ItemType
from hygiene_tui.core.objection import Code
from hygiene_tui.core.paths import parent
from hygiene_tui.core.report import ItemResult, Outcome
from hygiene_tui.core.saving import Recipe
from hygiene_tui.store.journal import Journal
from hygiene_tui.system.walk.units import undisturbed_times

URL = re.compile(r"""(\b[a-zA-Z][\w+.-]*://)(?:([^/\s"']*)@)?([^\s?#"';]*)(\?[^\s#"']*)?""")
HIDDEN = "<hidden>"  # stands for the value of an option that looks secret
_INDEX_OPTIONS = ("--index=", "--index-url=", "--extra-index-url=", "--find-links=")
_VARIABLE = r"\$\{\w+\}"
_SECRET_OPTION = re.compile(
    r"((?:token|secret|passw|passphrase|credential|api_?key|(?:_|-D)(?:key|auth|pass|pwd|pat)\b)[\w.:-]*=)"
    rf"(?!(?:on|off|true|false|yes|no|enabled|disabled|auto|[01]|{_VARIABLE})?$).*",
    re.IGNORECASE | re.DOTALL,
)


def without_secrets(text: str) -> str:
    """Drop each address's login and query, an index's path, and a secret `-D` value. `${NAME}` stays."""

    def address(found: re.Match[str]) -> str:
        scheme, login, place, query = found.groups("")
        is_ssh_user = "ssh" in scheme and ":" not in login
        if not (is_ssh_user or re.fullmatch(rf"(?:[^:]*:)?{_VARIABLE}", login)):
            login = ""
        if not re.fullmatch(rf"(?:[?&][\w-]+={_VARIABLE})+", query):
            query = ""
        if login:
            return f"{scheme}{login}@{place}{query}"
        return f"{scheme}{place}{query}"

    if text.startswith(_INDEX_OPTIONS):
        return URL.sub(lambda found: stored_index(found[0]), text)
    text = URL.sub(address, text)
    return _SECRET_OPTION.sub(rf"\1{HIDDEN}", text) if text.startswith("-D") else text


def stored_index(address: str) -> str:
    """Hide its path too, as some hosts put a token there. A short hash tells one host's indexes apart."""
    address = without_secrets(address)
    if not (found := re.fullmatch(r"(https?://[^/]+)/(?!(?:simple/?)?$)(.*)", address)):
        return address
    return f"{found[1]}/{HIDDEN}-{hashlib.sha256(os.fsencode(found[2])).hexdigest()[:4]}"


class LockfileHashes:
    """A cache of lockfile hashes: a monorepo has hundreds of items beside one lockfile."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, int], str] = {}

    def of(self, path: str) -> str:
        """Return the file's SHA-256, or an empty string if it cannot be read."""
        try:
            info = os.stat(path)
            key = (path, info.st_ctime_ns)
            if key not in self._known and stat.S_ISREG(info.st_mode):
                with open(path, "rb") as file:
                    self._known[key] = hashlib.file_digest(file, "sha256").hexdigest()
        except OSError:
            return ""
        return self._known.get(key, "")


def result_for(item: Item, outcome: Outcome, detail: str = "") -> ItemResult:
    """Return a result with what the item itself knows. A login in a web address is left out."""
    fields = dict(item.fields)
    result = ItemResult(
        path=item.path,
        rule=item.rule,
        size=item.size,
        outcome=outcome,
        detail=detail,
        kind=item.kind,
        way_back=without_secrets(item.way_back) if item.way_back else item.way_back,
        lockfile=item.lockfile,
    )
    if item.item_type is ItemType.WORKTREE:
        git = item.worktrees[0]
        return replace(result, branch=git.branch, commit=git.commit, git_dir=git.common_dir)
    if fields.get("remote") and fields.get("commit"):
        remote = without_secrets(fields["remote"])
        return replace(result, branch=fields.get("branch") or None, commit=fields["commit"], remote=remote)
    return result


def with_detail(result: ItemResult, more: str) -> ItemResult:
    """Return the result with `more` added to its detail."""
    return replace(result, detail="; ".join(text for text in (result.detail, more) if text))


def recipes_of(item: Item) -> tuple[Recipe, ...]:
    """Return its recipes as they may be stored: with no secret, and without the list of packages."""
    return tuple(
        replace(
            recipe,
            commands=tuple(tuple(map(without_secrets, command)) for command in recipe.commands),
            fallback=tuple(tuple(map(without_secrets, command)) for command in recipe.fallback),
            requests={without_secrets(word): name for word, name in recipe.requests.items()},
            packages={},
        )
        for recipe in item.saving.recipes
    )


class RemovalRecorder:
    """Tells the journal what a removal is about to do, so that a kill at any moment leaves a true record."""

    def __init__(self, journal: Journal, report_id: str) -> None:
        """Raises HygieneError if the journal cannot be read."""
        self._journal, self._report_id = journal, report_id
        self._hashes = LockfileHashes()
        self._in_batch: dict[str, ItemResult] = {}  # by path: the records that the present batch has written
        self.state_folder = journal.folder
        # By trash name: the folders that earlier removals renamed, and did not finish.
        self.unfinished = {removal.trash: removal for removal in journal.unfinished_removals()}

    @property
    def is_written(self) -> bool:
        """Whether the disk had room for all that was recorded."""
        return self._journal.is_written

    def record_of(self, item: Item) -> ItemResult:
        """Return the record of an item that is about to go. Its lockfile may go too, so it is read now."""
        ignored = {
            path
            for objection in item.objections
            if objection.code == Code.IGNORED_FILES
            for path in objection.about
        }
        return replace(
            result_for(item, Outcome.INTERRUPTED, "begun, and never finished"),
            recipes=recipes_of(item),
            lost=item.saving.lost,
            unchecked=item.saving.unchecked,
            lockfile_sha256=self._hashes.of(item.lockfile) if item.lockfile else "",
            ignored=tuple(sorted(ignored)),
        )

    @contextmanager
    def batch(self, items: Sequence[Item]) -> Iterator[None]:
        """Record several items as begun in one write, and their results in another when the block ends."""
        self._in_batch = {}
        if len(items) < 2:
            yield
            return
        records = {item.path: self.record_of(item) for item in items}
        with self._journal.batch(self._report_id, records.values()) as is_written:
            if is_written:
                self._in_batch = records
            yield

    def begin(self, record: ItemResult, removal: UnfinishedRemoval | None = None) -> None:
        """Record an item as begun, unless its batch has done so. `removal` names a folder's trash name."""
        is_recorded = self._in_batch.pop(record.path, None) == record
        if removal or not is_recorded:
            self._journal.begin(self._report_id, record, removal)

    def forget(self, removal: UnfinishedRemoval) -> None:
        """Close its record, so that no later purge takes what is at its trash name."""
        self._journal.cleared(self._report_id, removal)

    def close(self, removal: UnfinishedRemoval) -> str:
        """Unregister the worktrees of a folder that is gone, and forget it. Returns any problem, in words."""
        problems = [
            worktrees.unregister(path, common_dir) for path, common_dir in removal.common_dirs.items()
        ]
        self.forget(removal)
        return "; ".join(problem for problem in problems if problem)

    def close_finished(self) -> None:
        """Close the records of earlier removals whose folder is gone: one can die after its last `rmdir`."""
        for removal in self.unfinished.values():
            folder = parent(removal.trash)
            # An unmounted disk hides the trash, and usually the folder around it too.
            if os.path.lexists(removal.trash) or not os.path.isdir(folder):
                continue
            if undisturbed_times([removal]):
                with suppress(OSError):
                    mtime = removal.parent_mtime_ns
                    os.utime(folder, ns=(mtime, mtime), follow_symlinks=False)
            self.close(removal)
