"""What the journal records about an item, so that it can be brought back."""

import hashlib
import os
import re
import stat
from dataclasses import replace

from hygiene_tui.core.item import Item, Shape
from hygiene_tui.core.objection import IGNORED_FILES
from hygiene_tui.core.report import ItemResult, Outcome
from hygiene_tui.core.saving import Recipe

_LOGIN = re.compile(r"(https?://|://(?=[^/@\s]*:))[^/\s]*@")  # the user alone is no secret in ssh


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
        way_back=item.way_back and _LOGIN.sub(r"\1", item.way_back),
        lockfile=item.lockfile,
    )
    if item.shape is Shape.WORKTREE:
        git = item.worktrees[0]
        return replace(result, branch=git.branch, commit=git.commit, git_dir=git.common_dir)
    if fields.get("remote") and fields.get("commit"):
        remote = _LOGIN.sub(r"\1", fields["remote"])
        return replace(result, branch=fields.get("branch") or None, commit=fields["commit"], remote=remote)
    return result


def with_detail(result: ItemResult, more: str) -> ItemResult:
    return replace(result, detail="; ".join(filter(None, (result.detail, more))))


def recipes_of(item: Item) -> tuple[Recipe, ...]:
    """Return its recipes as they may be stored: with no login in an address."""

    def cleaned(command: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(_LOGIN.sub(r"\1", word) for word in command)

    return tuple(
        replace(
            it,
            commands=tuple(map(cleaned, it.commands)),
            fallback=tuple(map(cleaned, it.fallback)),
            packages={},
        )
        for it in item.saving.recipes
    )


def record_of(item: Item, hashes: LockfileHashes) -> ItemResult:
    """Return the record of an item that is about to go. Its lockfile may go with it, so it is read now."""
    record = result_for(item, Outcome.INTERRUPTED, "begun, and never finished")
    if item.saving.recipes:
        record = replace(record, recipes=recipes_of(item))
    if item.lockfile:
        record = replace(record, lockfile_sha256=hashes.of(item.lockfile))
    ignored = {path for each in item.objections if each.code == IGNORED_FILES for path in each.about}
    return replace(record, ignored=tuple(sorted(ignored))) if ignored else record
