"""Look up a few refs by name, without starting git where they are plain files."""

import os
import re
from collections.abc import Collection
from functools import lru_cache

from hygiene_tui.system.git import git_files
from hygiene_tui.system.git.strict_git import StrictGit
from hygiene_tui.system.host import read_text

SYMBOLIC = "ref: "
_VALUE = re.compile(rf"[0-9a-f]{{40,64}}|{SYMBOLIC}\S+")


def look_up(git: StrictGit, names: Collection[str]) -> dict[str, str]:
    """Return a value for each full name that exists: an id, or SYMBOLIC and the name of another ref."""
    if names and git_files.is_reftable(git.common_dir):
        lines = git.run("for-each-ref", "--format=%(refname) %(objectname) %(symref)", *names).split("\n")
        rows = (line.split(" ") for line in lines[:-1])
        return {name: SYMBOLIC + target if target else id_ for name, id_, target in rows if name in names}
    loose = {name: read_text(f"{git.common_dir}/{name}", 4096).strip() for name in names}
    packed = _packed(f"{git.common_dir}/packed-refs")
    values = {name: value or packed.get(name, "") for name, value in loose.items()}
    return {name: value for name, value in values.items() if _VALUE.fullmatch(value)}


def _packed(file: str) -> dict[str, str]:
    try:
        info = os.stat(file)
    except OSError:
        return {}
    return _read_packed(file, (info.st_ino, info.st_ctime_ns, info.st_size))


@lru_cache(maxsize=8)
def _read_packed(file: str, version: tuple[int, ...]) -> dict[str, str]:
    entries = re.findall(r"^(\w+) (refs/(?:heads|remotes)/.+)", read_text(file, 10**8), re.MULTILINE)
    return {name: id_ for id_, name in entries}


def has_remote_branches(git: StrictGit) -> bool:
    """Whether there may be a remote-tracking branch. Only for a repository whose refs are files."""
    return os.path.lexists(f"{git.common_dir}/refs/remotes") or any(
        name.startswith("refs/remotes/") for name in _packed(f"{git.common_dir}/packed-refs")
    )
