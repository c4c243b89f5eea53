"""Answer questions about a repository from git's own files, which is quicker than starting git.

A junk file is one that a desktop or a tool writes again by itself, such as `.DS_Store`.
"""

import codecs
import configparser
import io
import os
import re
import stat
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache

from hygiene_tui.core.errors import cause
from hygiene_tui.core.paths import PathSet, join, name_of, parent, upwards
from hygiene_tui.system.git.git_command import Git, GitError
from hygiene_tui.system.git.runner import gitpython
from hygiene_tui.system.host import read_bytes, read_text
from hygiene_tui.system.path_aliases import PathResolver
from hygiene_tui.system.volumes import read_mounts

_OPERATIONS = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "BISECT_LOG": "bisect",
    "BISECT_START": "bisect",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "sequencer": "cherry-pick",
    "index.lock": "git command",
}
_JUNK_FILE = re.compile(
    r"\.DS_Store|Thumbs\.db|\.(?:eslint|stylelint|cspell)cache|\.(?:php-cs-fixer|php_cs|phpunit\.result)\.cache"
    r"|next-env\.d\.ts|.*\.(?:tsbuildinfo|py[co])"
    r"|\.coverage(?:\..+\.(?:pid)?\d+\.\w+)?|\.dmypy\.json|\.testmondata|\.rspec_status"
)
# What setuptools writes in a `*.egg-info` folder.
_EGG_INFO = re.compile(
    r"PKG-INFO|(?:not-)?zip-safe"
    r"|(?:SOURCES|dependency_links|entry_points|namespace_packages|requires|top_level)\.txt"
)
_LARGEST_HASHED = 50_000_000

Settings = Mapping[str, tuple[str, ...]]  # every value of each key, such as `remote.origin.url`


def pointer(file: str, prefix: str = "", real: Callable[[str], str] = os.path.realpath) -> str:
    """Return the real path that one of git's one-line files names, or nothing."""
    target = read_text(file).removeprefix(prefix).rstrip("\r\n")
    return real(os.path.join(parent(file), target)) if target and "\0" not in target else ""


def git_dirs(checkout: str) -> tuple[str, str]:
    """Return the checkout's own git folder, and the one that all its worktrees share."""
    dot_git = join(checkout, ".git")
    if not os.path.lexists(dot_git):
        return checkout, checkout
    own = os.path.realpath(dot_git) if os.path.isdir(dot_git) else pointer(dot_git, "gitdir: ")
    if own.rpartition("/")[0].endswith("/worktrees") and not os.path.isdir(own):
        return own, parent(parent(own))
    if not own:
        return "", ""
    return own, pointer(f"{own}/commondir") or own


def is_checkout(folder: str) -> bool:
    dot_git = join(folder, ".git")
    return os.path.lexists(f"{dot_git}/HEAD") or read_text(dot_git, 7) == "gitdir:"


def checkout_around(path: str) -> str | None:
    return next(filter(is_checkout, upwards(path)), None)


def registered_worktrees(common_dir: str) -> dict[str, str]:
    """Return each worktree's folder, present or not, with its git folder."""
    with suppress(OSError):
        folders = [f"{common_dir}/worktrees/{name}" for name in sorted(os.listdir(f"{common_dir}/worktrees"))]
        real = PathResolver(PathSet(), read_mounts()).real  # one of them may lie on a hung mount
        return {
            parent(path): folder for folder in folders if (path := pointer(f"{folder}/gitdir", real=real))
        }
    return {}


def is_reftable(git_dir: str) -> bool:
    """Whether its refs and reflogs are in tables that only git can read."""
    return os.path.isdir(f"{git_dir}/reftable")


def branch_in(git_dir: str) -> str | None:
    """Return the branch that its HEAD names, or None if it is detached or unknown."""
    if is_reftable(git_dir):
        with suppress(GitError):
            return Git(git_dir).run("branch", "--show-current").strip() or None
        return None
    head = read_text(f"{git_dir}/HEAD").strip()
    return head.removeprefix("ref: refs/heads/") if head.startswith("ref: ") else None


def is_bare_default(common_dir: str, branch: str | None) -> bool:
    """Whether the repository is bare, and its HEAD names that branch."""
    with suppress(GitError):  # its state then has the error
        is_named = branch and branch == branch_in(common_dir)  # first, as reading settings imports GitPython
        return bool(is_named) and is_true(read_config(common_dir), "core.bare")
    return False


def alternates(common_dir: str) -> tuple[str, ...]:
    """Return the real paths of the object folders that it borrows from, directly or through another."""
    found = [os.path.realpath(f"{common_dir}/objects")]
    for objects in found:  # the list grows as we go
        for line in read_text(f"{objects}/info/alternates").split("\n"):
            name = line
            if line.startswith('"'):  # quoted as in C
                with suppress(ValueError):
                    name = os.fsdecode(codecs.escape_decode(os.fsencode(line[1:-1]))[0])
            if name and not line.startswith("#") and "\0" not in name:
                lender = os.path.realpath(os.path.join(objects, name))
                if lender not in found:
                    found.append(lender)
    return tuple(found[1:])


def operation(git_dir: str) -> str:
    """Return the name of the rebase, merge or the like that is under way, or nothing."""
    return next((name for marker, name in _OPERATIONS.items() if os.path.lexists(f"{git_dir}/{marker}")), "")


def lock_reason(git_dir: str) -> str | None:
    """Return why the worktree is locked, which may be empty; or None if it is not."""
    return read_text(f"{git_dir}/locked").strip() if os.path.lexists(f"{git_dir}/locked") else None


def has_own_refs(git_dir: str) -> bool:
    return is_reftable(git_dir) or any(files for _, _, files in os.walk(f"{git_dir}/refs"))


def local_path(url: str, repository: str) -> str | None:
    """Return the real path of a remote on this machine, or None for one on the network."""
    if not url.startswith("file://") and re.match(r"[^/]*:", url):
        return None
    return os.path.realpath(os.path.join(repository, os.path.expanduser(url.removeprefix("file://"))))


def remote_git_dir(remote: str) -> str:
    return git_dirs(remote if os.path.exists(remote) else f"{remote}.git")[1]


def is_second_copy(remote: str, common_dir: str) -> bool:
    """Whether a remote on this machine still exists, and does not itself count on us as its remote."""
    waiting, seen = [remote], set()
    while waiting:
        folder = waiting.pop()
        theirs = remote_git_dir(folder)
        if theirs == common_dir or (folder == remote and not os.path.isfile(f"{theirs}/HEAD")):
            return False
        if theirs not in seen:
            seen.add(theirs)
            try:
                remotes = urls_by_remote(read_config(theirs))
            except GitError:
                return False
            paths = (local_path(url, folder) for urls in remotes.values() for url in urls)
            waiting += (path for path in paths if path)
    return True


def idle_submodules(git_dir: str) -> Iterator[str]:
    """Yield the repositories of submodules that are no longer checked out, so that no walk meets them."""
    for folder, folders, files in os.walk(f"{git_dir}/modules"):
        if "HEAD" in files:
            folders[:] = {"modules"}.intersection(folders)
            if "core.worktree" not in read_config(folder):
                yield folder


def reflog(git_dir: str) -> tuple[float, list[str]]:
    """Return when HEAD last moved (not the mtime, which `gc` changes), and the detached commits it left."""
    with suppress(OSError):
        return os.stat(f"{git_dir}/reftable/tables.list").st_mtime, []
    text = read_text(f"{git_dir}/logs/HEAD", 10**8)
    times = re.findall(r"^[^\t\n]*> (\d+) [-+]\d+", text, re.MULTILINE)
    left = re.findall(r"\tcheckout: moving from ([0-9a-f]{40,64}) to ", text)
    if branch_in(git_dir) is None:  # on a branch, that branch's own reflog holds what a reset drops
        left += re.findall(r"^([0-9a-f]{40,64}) [^\t\n]*\treset: ", text, re.MULTILINE)
    return (float(times[-1]) if times else 0), sorted(set(left[-200:]))


def differs_from_blob(path: str, blob: str) -> bool:
    """Whether the file differs from the blob. A missing file does not; one that cannot be compared does."""
    try:
        info = os.lstat(path)
        if info.st_size > _LARGEST_HASHED:
            return True
        import hashlib  # here, since loading OpenSSL slows every start

        digest = hashlib.new("sha1" if len(blob) == 40 else "sha256", b"blob %d\0" % info.st_size)
        if stat.S_ISLNK(info.st_mode):
            digest.update(os.fsencode(os.readlink(path)))
        elif stat.S_ISREG(info.st_mode):
            with open(path, "rb") as file:
                hashlib.file_digest(file, lambda: digest)
        return digest.hexdigest() != blob
    except FileNotFoundError:
        return False
    except OSError:
        return True


def is_junk_file(path: str) -> bool:
    """Whether it is a file that nobody wrote by hand, and that comes back by itself."""
    name = name_of(path)
    if name == ".fetch":  # Mix marks each dependency with an empty one
        return os.path.isfile(path) and not os.path.getsize(path)
    is_egg_info = parent(path).endswith(".egg-info") and _EGG_INFO.fullmatch(name)
    return bool(is_egg_info or _JUNK_FILE.fullmatch(name)) and os.path.isfile(path)


def is_store(folder: str) -> bool:
    """Whether it is laid out like a `.git` folder or a bare repository, whatever its name."""
    return all(os.path.lexists(f"{folder}/{name}") for name in ("HEAD", "objects", "refs"))


def store_around(path: str) -> str:
    """Return the store that the path is or lies in. A worktree in a bare repository is no part of that."""
    for folder in upwards(path):
        if is_store(folder):
            return folder
        if is_checkout(folder) and not os.path.lexists(f"{folder}/commondir"):
            break
    return ""


def read_config(git_dir: str) -> Settings:
    """Return the settings in the repository's own file, without its includes; none if there is no file.

    Git is not started. Raises GitError.
    """
    text = read_bytes(f"{git_dir}/config")
    return _parse_config(text) if text else {}


def is_true(settings: Settings, key: str) -> bool:
    return settings.get(key, ("",))[-1].lower() in ("true", "yes", "on", "1")


def urls_by_remote(settings: Settings) -> dict[str, tuple[str, ...]]:
    """Return each remote's addresses, by its name."""
    return {
        key[len("remote.") : -len(".url")]: urls
        for key, urls in settings.items()
        if key.startswith("remote.") and key.endswith(".url")
    }


@lru_cache(maxsize=1024)
def _parse_config(text: bytes) -> Settings:
    file = io.BytesIO(text.decode(errors="replace").encode())
    file.name = "config"
    parser = gitpython().GitConfigParser(file, merge_includes=False)
    found: dict[str, tuple[str, ...]] = {}
    try:
        for section in parser.sections():
            name, _, subsection = section.partition(" ")
            prefix = name.lower()
            if subsection := subsection.strip().strip('"'):
                prefix += f".{subsection}"
            for option, values in parser.items_all(section):
                key = f"{prefix}.{option.lower()}"
                found[key] = (*found.get(key, ()), *("true" if value is None else value for value in values))
    except (configparser.Error, ValueError) as error:
        raise GitError(f"its git settings cannot be read: {cause(error)}") from None
    return found
