"""What the journal records about an item, so that it can be brought back."""

import hashlib
import os
import re
import stat
from dataclasses import replace

from hygiene_tui.core.item import Item, Shape
from hygiene_tui.core.objection import Code
from hygiene_tui.core.report import ItemResult, Outcome
from hygiene_tui.core.saving import Recipe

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
    """Drop each address's login and query, an index's path, and a secret `-D` value. `${NAME}` is none."""

    def address(found: re.Match[str]) -> str:
        scheme, login, place, query = found.groups("")
        is_ssh_user = "ssh" in scheme and ":" not in login
        if not (is_ssh_user or re.fullmatch(rf"(?:[^:]*:)?{_VARIABLE}", login)):
            login = ""
        if not re.fullmatch(rf"(?:[?&][\w-]+={_VARIABLE})+", query):
            query = ""
        return f"{scheme}{login and f'{login}@'}{place}{query}"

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
        way_back=item.way_back and without_secrets(item.way_back),
        lockfile=item.lockfile,
    )
    if item.shape is Shape.WORKTREE:
        git = item.worktrees[0]
        return replace(result, branch=git.branch, commit=git.commit, git_dir=git.common_dir)
    if fields.get("remote") and fields.get("commit"):
        remote = without_secrets(fields["remote"])
        return replace(result, branch=fields.get("branch") or None, commit=fields["commit"], remote=remote)
    return result


def with_detail(result: ItemResult, more: str) -> ItemResult:
    return replace(result, detail="; ".join(filter(None, (result.detail, more))))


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


def record_of(item: Item, hashes: LockfileHashes) -> ItemResult:
    """Return the record of an item that is about to go. Its lockfile may go with it, so it is read now."""
    record = result_for(item, Outcome.INTERRUPTED, "begun, and never finished")
    record = replace(record, recipes=recipes_of(item), lost=item.saving.lost, unchecked=item.saving.unchecked)
    if item.lockfile:
        record = replace(record, lockfile_sha256=hashes.of(item.lockfile))
    ignored = {
        path
        for objection in item.objections
        if objection.code == Code.IGNORED_FILES
        for path in objection.about
    }
    return replace(record, ignored=tuple(sorted(ignored))) if ignored else record
