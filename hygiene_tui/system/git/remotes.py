"""Find what a repository's remotes hold too. One on this machine is read; no other is contacted."""

import math
import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from hygiene_tui.core.saving import PINS
from hygiene_tui.system.git import git_files
from hygiene_tui.system.git.git_command import GitError
from hygiene_tui.system.git.reflogs import ReflogEntry
from hygiene_tui.system.git.strict_git import StrictGit
from hygiene_tui.system.host import read_text

_FIELDS = "%(refname)%00%(objectname)%00%(*objectname)%00%(taggerdate:unix)%00%(taggeremail)"
LASTING = (f"--exclude={PINS}*", "--all")  # every ref but the pins of shelves, which expire
_CLOCK_TOLERANCE = 600  # seconds by which a file's time may be off
_END_OF_CLONE = 60  # seconds between its last writes to `config` and to `packed-refs`

_URL = re.compile(r"(?P<scheme>(?:\w+::)?[\w+.-]+)://(?:(?P<login>[^/]*)@)?(?P<rest>[^?#]*)")
_USUAL_PORT = re.compile(r":(?:22|80|443|9418)$")


@dataclass(frozen=True, slots=True)
class Ref:
    name: str
    id: str
    tagged: str  # what an annotated tag points at; empty for any other ref
    tagged_at: int
    tagger: str


@dataclass(frozen=True, slots=True)
class Remotes:
    on_network: tuple[str, ...]  # names
    local: dict[str, str]  # by name, the git folder; empty when it is no second copy

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.on_network, *self.local)

    @property
    def second_copies(self) -> set[str]:
        """The git folders of the remotes on this machine that count as a backup."""
        return {folder for folder in self.local.values() if folder}

    def tracking_refs(self, distrusted: Collection[str]) -> list[str]:
        """Return revision arguments for the remote-tracking branches of all other remotes."""
        return [*(f"--exclude={name}/*" for name in distrusted), "--remotes"]


def read_refs(git: StrictGit) -> list[Ref]:
    rows = (line.split("\0") for line in git.run("for-each-ref", f"--format={_FIELDS}").split("\n")[:-1])
    return [Ref(name, id_, tagged, int(at or 0), by.strip("<>")) for name, id_, tagged, at, by in rows]


def read_remotes(git: StrictGit) -> Remotes:
    """Return its remotes. A bare clone that is no mirror has none: it is a hub or a backup."""
    is_bare = git.config.get("core.bare") == "true" and git.own_dir == git.common_dir
    paths = {
        name: _path_of(git, git.config[f"remote.{name}.url"])
        for name in remote_names(git.config)
        if not is_bare or f"remote.{name}.fetch" in git.config
    }
    return Remotes(
        tuple(name for name, path in paths.items() if path is None),
        {
            name: git_files.remote_git_dir(path) if git_files.is_second_copy(path, git.common_dir) else ""
            for name, path in paths.items()
            if path
        },
    )


def held_by(git_dir: str, ids: set[str], tags: set[str]) -> set[str]:
    """Return the commits and `tags` among `ids` that a ref of that repository reaches now."""
    with suppress(GitError):  # one that cannot be read proves nothing
        remote = StrictGit(git_dir)
        lasting = (ref for ref in read_refs(remote) if not ref.name.startswith(PINS))
        held = ids & {object_id for ref in lasting for object_id in (ref.id, ref.tagged)}
        if rest := ids - held - tags:
            present = set(remote.run("rev-list", "--no-walk", "--ignore-missing", *rest, "--").split())
            if present:
                held |= present.difference(remote.run("rev-list", *present, "--not", *LASTING, "--").split())
        return held
    return set()


def received(git: StrictGit, refs: Sequence[Ref], moves: Sequence[ReflogEntry]) -> set[str]:
    """Return the commits and tags that git's own records show to have come from the network."""
    fetched = re.findall(r"^(\w+)\t.*?\t(?:.* of )?(.*)", read_text(f"{git.own_dir}/FETCH_HEAD", 10**8), re.M)
    clone = next((move for move in moves if move.message.startswith("clone: from ")), None)
    source = clone.message.removeprefix("clone: from ") if clone else ""
    lasting = {url for url in {source, *(url for _, url in fetched)} if url and _still_there(git, url)}
    found = {id_ for id_, url in fetched if url in lasting}
    found |= set(read_text(f"{git.common_dir}/shallow").split())
    if clone and source in lasting:
        found.add(clone.new)
    if not clone or source in lasting:
        packed, cloned_at = _written_by_clone(git, refs), clone.time if clone else math.inf
        found |= {ref.id for ref in refs if (ref.id, ref.name) in packed and ref.tagged_at <= cloned_at}
    return found | _tags_made_elsewhere(git, [ref for ref in refs if ref.tagged_at], moves)


def _path_of(git: StrictGit, url: str) -> str | None:
    return git_files.local_path(url, git.common_dir.removesuffix("/.git"))


def _still_there(git: StrictGit, url: str) -> bool:
    path = _path_of(git, url)
    return path is None or git_files.is_second_copy(path, git.common_dir)


def _written_by_clone(git: StrictGit, refs: Sequence[Ref]) -> set[tuple[str, str]]:
    """Return the id and name of each ref that was_fetched with the clone.

    `clone` writes what it received to `packed-refs`. Once anything packs again, that proves nothing.
    """
    if git_files.is_reftable(git.common_dir):
        # A table's name counts the updates. A bare clone makes two: HEAD, then all that it received.
        updates = re.findall(r"-0x([0-9a-f]+)-", read_text(f"{git.common_dir}/reftable/tables.list"))
        untouched = git.config.get("core.bare") == "true" and updates and int(updates[-1], 16) <= 2
        return {(ref.id, ref.name) for ref in refs} if untouched else set()
    file = f"{git.common_dir}/packed-refs"
    packed = set(re.findall(r"^(\w+) (refs/\S+)", read_text(file, 10**8), re.M))
    if git.config.get("core.bare") == "true":
        packed_again = _mtime(file) > _mtime(f"{git.common_dir}/config") + _END_OF_CLONE
    else:
        packed_again = any(name.startswith("refs/heads/") for _, name in packed)
    collected = os.path.exists(f"{git.common_dir}/info/refs")  # `gc` writes it
    return set() if packed_again or collected else packed


def _tags_made_elsewhere(git: StrictGit, tags: Sequence[Ref], moves: Sequence[ReflogEntry]) -> set[str]:
    """Return the annotated tags older than this repository, or by a stranger before the last fetch."""
    # A reflog's oldest entries expire, but nothing rewrites `description`.
    early_times: list[float] = [move.time for move in moves]
    if described := _mtime(f"{git.common_dir}/description"):
        early_times.append(described - _CLOCK_TOLERANCE)
    born = min(early_times, default=0)
    fetched = _mtime(f"{git.own_dir}/FETCH_HEAD")
    ours = {move.email for move in moves} | {git.config.get("user.email", "")}

    def was_fetched(tag: Ref) -> bool:
        if tag.tagged_at < born:  # without a fetch, a tag in a file of its own was made here and backdated
            return bool(fetched) or not os.path.isfile(f"{git.common_dir}/{tag.name}")
        return bool(moves) and tag.tagger not in ours and tag.tagged_at <= fetched

    return {tag.id for tag in tags if was_fetched(tag)}


def _mtime(path: str) -> float:
    with suppress(OSError):
        return os.path.getmtime(path)
    return 0


def remote_names(config: Mapping[str, str]) -> list[str]:
    return [
        key[len("remote.") : -len(".url")]
        for key in config
        if key.startswith("remote.") and key.endswith(".url")
    ]


def main_remote(names: Iterable[str]) -> str:
    """Return `origin` if it is among the names, else the first, else nothing."""
    return min(names, key=lambda name: name != "origin", default="")


def main_url(config: Mapping[str, str], repository: str) -> str:
    """Return the main remote's address without credentials, a folder as an absolute path; or nothing."""
    url = config.get(f"remote.{main_remote(remote_names(config))}.url", "")
    if not url:
        return ""
    return git_files.local_path(url, repository) or without_credentials(url)


def without_credentials(url: str) -> str:
    """Return the address without password or token. Only ssh keeps its user, which is no secret."""
    if not (found := _URL.match(url)):
        return url
    user = (found["login"] or "").partition(":")[0] if "ssh" in found["scheme"] else ""
    login = f"{user}@" if user else ""
    return f"{found['scheme']}://{login}{found['rest'].partition('?')[0]}"


def project_of(url: str, repository: str) -> str:
    """Return one spelling for all the addresses of a remote: its git folder, or `host/path`."""
    if folder := git_files.local_path(url, repository):
        return git_files.remote_git_dir(folder)
    if found := _URL.match(url):
        host, _, path = found["rest"].partition("/")
    else:  # user@host:path
        login, _, path = url.partition(":")
        host = login.rpartition("@")[2]
    return f"{_USUAL_PORT.sub('', host).lower()}/{path.strip('/').removesuffix('.git')}"
