"""Read a checkout's refs, settings and unpushed commits for a shelf, and make a clone again from them.

Reading contacts no remote.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import IO

from hygiene_tui.actions.remove import remove_own_file
from hygiene_tui.actions.writing_git import existing_objects, git
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.paths import join, parent, within
from hygiene_tui.core.saving import PINS, Shelf
from hygiene_tui.store.shelves import SavedCheckout
from hygiene_tui.system.git import git_files, reflogs, remotes
from hygiene_tui.system.git.strict_git import StrictGit

# The files in a checkout's own git folder that decide what is checked out, and how.
OF_WORKTREE = ("config.worktree", "info/sparse-checkout")
_OF_CLONE = (*OF_WORKTREE, "info/exclude", "shallow")
# None of these can hold a command or, once the addresses are cleaned, a secret.
_KEPT_SETTING = re.compile(
    r"remote\..*\.(?:url|pushurl|fetch|tagopt|promisor|partialclonefilter)|branch\..*|user\..*"
    r"|submodule\.(?:.*\.)?(?:url|active)|core\.sparsecheckout(?:cone)?|index\.sparse"
    r"|extensions\.worktreeconfig"
)
_MOST_FOR_TAGS = 200  # commits; a project's release branches can be as big as the project
_NO_FETCHING = "--missing=allow-promisor"


def read_clone(top: str, name: str) -> SavedCheckout | None:
    """Return the clone at `name` in the folder `top`, or None if it has no commit. Raises GitError."""
    path = join(top, name) if name else top
    reader = StrictGit(path)
    refs = remotes.read_refs(reader)
    own = {ref.name: ref.id for ref in refs if not ref.name.startswith("refs/remotes/")}
    commit = reader.run("rev-list", "--no-walk", "--ignore-missing", "HEAD", "--").strip()
    if not commit and not own:
        return None
    remote = remotes.main_url(reader.config, path)
    origin = remotes.main_remote(remotes.remote_names(reader.config))
    rows = (row.partition("\n") for row in git(path, "config", "--local", "--list", "-z").split("\0")[:-1])
    clone = SavedCheckout(
        name=name,
        remote=remote,
        origin=origin,
        branch=git_files.branch_in(reader.own_dir),
        commit=commit,
        refs=own,
        settings=read_settings(reader.own_dir, _OF_CLONE),
        config=tuple(
            (key, remotes.without_credentials(value) if has_value else "true")
            for key, has_value, value in rows
            if _KEPT_SETTING.fullmatch(key)
        ),
        base=_default_tip({ref.name: ref.id for ref in refs}, origin, remote, top),
        is_submodule=not os.path.isdir(f"{path}/.git"),
    )
    tips = {commit, *own.values()} - {""}
    worked_on = {commit, *(id_ for ref, id_ in own.items() if not ref.startswith("refs/tags/"))} - {""}
    if clone.base and (tagged := tips - worked_on):
        beyond = [*tagged, *(f"^{tip}" for tip in (clone.base, *worked_on))]
        if int(git(path, "rev-list", "--count", "--stdin", lines=beyond)) > _MOST_FOR_TAGS:
            tips -= tagged & remotes.received(reader, refs, reflogs.of_head(reader))
    clone = replace(clone, packed=tuple(sorted(tips - {clone.base})))
    listing = ("rev-list", "--objects", "--max-count=1", _NO_FETCHING, "--stdin")
    return clone if clone.packed and git(path, *listing, lines=_range(clone)) else replace(clone, packed=())


def _default_tip(refs: Mapping[str, str], origin: str, remote: str, top: str) -> str:
    """Return the last known commit of the remote's default branch: any other may be deleted there."""
    names = ("HEAD", "main", "master")
    if remote.startswith("/"):
        if within(remote, top) or not os.path.isdir(git_files.remote_git_dir(remote)):
            return ""
        names = ("main", "master", "HEAD")  # a checkout's HEAD is whatever branch it was on
    return next(filter(None, (refs.get(f"refs/remotes/{origin}/{name}") for name in names)), "")


def _range(clone: SavedCheckout) -> list[str]:
    """Return the revisions that name the objects to pack."""
    if not clone.base:
        return list(clone.packed)
    # Its tree too: in a shallow clone, no parent leads to it.
    return [*clone.packed, f"^{clone.base}", f"^{clone.base}^{{tree}}"]


def write_pack(path: str, clone: SavedCheckout, file: IO[bytes]) -> None:
    """Write the objects that the default branch lacks. `git bundle` fails for shallow and partial clones."""
    git(path, "pack-objects", "--revs", "--stdout", "-q", _NO_FETCHING, lines=_range(clone), stdout=file)


def make_clone(clone: SavedCheckout, path: str, shelf: Shelf | None) -> Iterator[str]:
    """Clone it to `path` and check it out, yielding what differs from before. Raises HygieneError."""
    origin = clone.origin or "origin"
    os.makedirs(parent(path), exist_ok=True)
    filter_key = f"remote.{origin}.partialclonefilter"
    partial = [f"--filter={value}" for key, value in clone.config if key == filter_key]
    try:
        git(parent(path), "clone", "--no-checkout", "--origin", origin, *partial, "--", clone.remote, path)
    except HygieneError:
        if clone.base or not clone.pack:
            raise
        object_format = ["--object-format=sha256"] if len(clone.packed[0]) == 64 else []
        git(parent(path), "init", *object_format, path)
    from_remote = [clone.base] if clone.pack else [clone.base, clone.commit]
    for commit in from_remote:
        if commit and not existing_objects(path, [commit]):
            with suppress(HygieneError):
                git(path, "fetch", origin, commit)
    if shelf and clone.pack:
        with open(shelf.pack(clone.pack), "rb") as file:
            git(path, "index-pack", "--stdin", stdin=file)
    present = existing_objects(path, filter(None, {clone.commit, clone.base, *clone.refs.values()}))
    if clone.commit and clone.commit not in present:
        raise HygieneError(f"commit {clone.commit[:10]} is gone from {clone.remote}")
    if clone.pack and clone.base and clone.base not in present:
        yield f"commit {clone.base[:10]} is gone from {clone.remote}, so older history may be missing"
    if clone.settings is not None:
        write_settings(f"{path}/.git", _OF_CLONE, clone.settings)
    _set_refs(clone, path, present, shelf)
    yield from (f"{ref} is gone from {clone.remote}" for ref, id_ in clone.refs.items() if id_ not in present)
    seen = set()
    for key, value in clone.config:
        git(path, "config", "--add" if key in seen else "--replace-all", "--", key, value)
        seen.add(key)
    if clone.settings is None and clone.branch:
        with suppress(HygieneError):
            git(path, "branch", f"--set-upstream-to={origin}/{clone.branch}")
    if clone.commit:
        git(path, "reset", "--hard", "--no-recurse-submodules")


def _set_refs(clone: SavedCheckout, path: str, present: set[str], shelf: Shelf | None) -> None:
    """Give the new clone the old one's refs and HEAD, wherever the remote's are now."""

    def is_stale_pin(ref: str) -> bool:
        owner = ref.removeprefix(PINS).partition("/")[0]
        return bool(shelf and ref.startswith(PINS) and not os.path.isdir(join(parent(shelf.folder), owner)))

    refs = {ref: id_ for ref, id_ in clone.refs.items() if id_ in present and not is_stale_pin(ref)}
    if clone.commit:
        if clone.branch:
            refs[f"refs/heads/{clone.branch}"] = clone.commit
        git(path, "update-ref", "--no-deref", "HEAD", clone.commit)
    delete_refs(path, "refs/heads")
    write_refs(path, refs)
    if clone.branch:
        git(path, "symbolic-ref", "HEAD", f"refs/heads/{clone.branch}")


def read_settings(git_dir: str, names: Iterable[str]) -> dict[str, str]:
    """Return the text of those that exist. Raises OSError."""
    settings = {}
    for name in names:
        with suppress(FileNotFoundError), open(f"{git_dir}/{name}", "rb") as file:
            settings[name] = os.fsdecode(file.read())
    return settings


def write_settings(git_dir: str, names: Iterable[str], settings: Mapping[str, str]) -> None:
    """Make the named files of a new checkout as they were, which may be absent. Raises OSError."""
    for name in names:
        with suppress(NotADirectoryError):
            remove_own_file(f"{git_dir}/{name}")  # git copies the main checkout's
        if name in settings:
            os.makedirs(parent(f"{git_dir}/{name}"), exist_ok=True)
            with open(f"{git_dir}/{name}", "xb") as file:
                file.write(os.fsencode(settings[name]))


def read_refs(folder: str, prefix: str) -> dict[str, str]:
    rows = git(folder, "for-each-ref", "--format=%(refname) %(objectname)", prefix).splitlines()
    return dict(row.split(" ") for row in rows)


def write_refs(folder: str, refs: Mapping[str, str]) -> None:
    if refs:
        git(folder, "update-ref", "--stdin", lines=(f"update {ref} {id_}" for ref, id_ in refs.items()))


def delete_refs(folder: str, prefix: str) -> None:
    git(folder, "update-ref", "--stdin", lines=[f"delete {ref}" for ref in read_refs(folder, prefix)])
