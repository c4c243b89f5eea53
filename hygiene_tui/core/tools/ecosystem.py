"""The types that describe a language ecosystem: its scratch folders, its caches, and what proves each.

The entries are in `node.py`, `python.py`, `native.py`, `managed.py` and `installs.py`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

CACHE_TAG = "CACHEDIR.TAG"
TAG = r"CACHEDIR\.TAG"
HEX = "[0-9a-f]"
REMADE = "its tool makes it again"
DOWNLOADED = "the next install downloads what it needs"
COMPILED = "the next build compiles what it needs"


class ContentType(Enum):
    """What a folder holds, which settles how its files are proven and how its recipe is read."""

    OTHER = auto()
    NODE_PACKAGES = auto()
    UNPLUGGED_PACKAGE = auto()  # one that Yarn has taken out of its zip
    PYTHON_PACKAGES = auto()
    CONDA_PACKAGES = auto()
    ONE_PACKAGE = auto()  # a download, unpacked in one go
    CARGO_OUTPUT = auto()
    CMAKE_OUTPUT = auto()
    MESON_OUTPUT = auto()
    DOTNET_OUTPUT = auto()
    MAVEN_OUTPUT = auto()


@dataclass(frozen=True, slots=True, kw_only=True)
class Proof:
    """What shows that a file in a folder comes back. With nothing set, only bytecode is proven."""

    contents: ContentType = ContentType.OTHER
    layout: str = ""  # a regular expression for the relative paths that only the tool writes
    compiled: str = ""  # the same for the paths where only the tool writes compiled files
    written_last: tuple[str, ...] = ()  # globs for what the tool writes last: nothing later is proven
    marker: str = ""  # such a file beside the folder, with `{}` for its name. Without it nothing is proven
    inner: tuple[tuple[str, "Proof"], ...] = ()  # folders whose relative path matches have their own proof
    # A file that must list each of those folders, and a regular expression for one entry in it.
    listed_in: tuple[str, str] | None = None
    records: str = ""  # a regular expression for the tool's own unproven files. Any other may be a person's
    own_links: bool = False  # a link that stays inside the folder is proven
    is_vendored: bool = False  # a package without hashes that lies in a project, where people edit


NO_PROOF = Proof()
STAYS = Proof(layout=".*")  # for what is not deleted with the folder around it
BY_FIRST_BYTES = Proof(compiled=".*")
ONE_PACKAGE = Proof(contents=ContentType.ONE_PACKAGE)


def unpacked(pattern: str, *written_last: str) -> tuple[tuple[str, Proof], ...]:
    """Return a `Proof.inner` for folders that each hold one downloaded package."""
    return ((pattern, Proof(contents=ContentType.ONE_PACKAGE, written_last=written_last)),)


def vendored(pattern: str, *written_last: str) -> tuple[tuple[str, Proof], ...]:
    """As `unpacked`, for the packages in a project."""
    return ((pattern, Proof(contents=ContentType.ONE_PACKAGE, written_last=written_last, is_vendored=True)),)


@dataclass(frozen=True, slots=True, kw_only=True)
class Rule:
    """A folder is scratch when it meets each of `names`, `inside`, `beside` and `holds` that is set."""

    label: str
    names: tuple[str, ...] = ()  # its own name is one of these
    inside: str = ""  # the name of the folder that it lies in
    beside: tuple[str, ...] = ()  # one of these globs matches a sibling
    holds: tuple[str, ...] = ()  # it directly contains all of these
    proof: Proof = NO_PROOF
    needs_no_proof_in_tasks: bool = False  # declaring a `tasks` root is consent to lose its big files
    needs_opt_in: bool = False  # it goes unattended only if a `[[scratch]]` rule names it too
    own_names: str = ""  # if set, any other name directly in it suggests that the folder is a person's
    holds_dependencies: bool = False  # the project runs from it
    is_environment: bool = False  # a process can have it active, and hold nothing of it open
    proves_installs: bool = False  # installed packages are checked against it, so it goes after them
    keeps_reports: bool = False  # test reports lie among its output, and stay
    has_common_name: bool = False  # people name their own folders so too
    risk: str = ""  # a warning that is shown with it, such as "database copy"
    review_reason: str = ""  # why nothing is known to bring it back
    command: str = ""  # rebuilds it, when it is run beside it
    command_by_lockfile: tuple[tuple[str, str], ...] = ()  # replaces it, if that file is beside it
    way_back: str | None = None  # a sentence, where no command is known


@dataclass(frozen=True, slots=True, kw_only=True)
class VersionPolicy:
    """What says that one version of a program is still wanted. Its name ends in that version."""

    keeps_latest: bool = False
    locks: str = ""  # a glob in the state folder for the files in which its processes write their pid
    package: str = ""  # the Node package that downloads it
    files: tuple[str, ...] = ()  # that package's files which name the version
    pattern: str = ""  # a regular expression for the version, in those or in a lockfile


@dataclass(frozen=True, slots=True, kw_only=True)
class Cache:
    """A folder in which a tool keeps downloads or compiled files for all projects."""

    name: str
    # Each begins with `~` or with a variable, and may hold a wildcard. `%cache` stands for the usual cache
    # folders of the platform, and `%git` for a repository's. One that begins with `/` ignores HOME.
    places: tuple[str, ...]
    macos_places: tuple[str, ...] = ()
    holds: str  # a regular expression for the names directly in it; a folder's name ends in a slash
    signs: tuple[str, ...]  # globs, one of which must match when it is not in its usual place
    proof: Proof = NO_PROOF
    way_back: str = DOWNLOADED
    children: str = ""  # a glob: each child that matches is an item, and the folder itself stays
    command: tuple[str, ...] = ()  # cleans `{path}`; without one, the folder is removed
    env: Mapping[str, str] = field(default_factory=dict)
    caution: str = ""  # why it may hold what no download brings back
    expires: bool = True  # whether `[caches] max_age` covers it. Never for a new entry
    proves_installs: bool = False  # installed packages are checked against it, so it goes after them
    versions: VersionPolicy | None = None  # if its children are versions of a program
    workspace: tuple[str, str] | None = None  # a child's file that names its workspace, and any key in it
    part_of: str = ""  # the cache that it stands in for while a child's workspace is gone


@dataclass(frozen=True, slots=True)
class SharingAdvice:
    """What to do about many copies of one scratch folder, all made from the same lockfile."""

    rule: str  # the folder's label
    lockfile: str
    copy: str  # what one is called
    advice: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Ecosystem:
    """What hygiene knows about one language and its tools."""

    name: str
    manifests: tuple[str, ...] = ()  # globs for the files that make a folder a project
    lockfiles: tuple[str, ...] = ()
    scratch: tuple[Rule, ...] = ()
    caches: tuple[Cache, ...] = ()
    checks: tuple[str, str, str] | None = None  # a project's file, and the commands that build and test it
    sharing_advice: tuple[SharingAdvice, ...] = ()
    disk_filling_commands: str = (
        ""  # a regular expression for its commands that install or build, less their options
    )
