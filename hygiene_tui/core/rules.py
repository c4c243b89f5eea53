"""What counts as scratch. The configuration's `[[scratch]]` tables extend `RULES`."""

import re
from dataclasses import dataclass

from hygiene_tui.core.units import MB

KEEP_MARKER = ".hygiene-keep"
BARE_REPOSITORY = frozenset(("HEAD", "objects", "refs"))  # a folder that holds all of these
CACHE_TAG = "CACHEDIR.TAG"
CACHE_SIGNATURE = b"Signature: 8a477f597d28d172789f06886806bc55"
DATABASE_RISK = "database copy"


@dataclass(frozen=True, slots=True)
class Rule:
    """A folder is scratch when it meets every condition that the rule sets."""

    label: str
    names: tuple[str, ...] = ()  # its own name is one of these
    beside: tuple[str, ...] = ()  # one of these globs matches a sibling
    holds: str = ""  # it directly contains this file
    downloaded: bool = False  # other people's packages: their test certificates are not our keys
    risk: str = ""
    only: tuple[str, ...] = ()  # where it is known: all that its tool puts directly in it


_NODE = ("package.json",)
_PYTHON = ("pyproject.toml", "setup.py", "setup.cfg", "requirements*.txt", "Pipfile", "tox.ini", "uv.lock")
_GRADLE = ("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts")
_DOTNET = ("*.csproj", "*.fsproj", "*.vbproj")

_IN_VENV = (
    "bin",
    "etc",
    "include",
    "lib",
    "lib64",
    "man",
    "share",
    "pyvenv.cfg",
    CACHE_TAG,
    ".gitignore",
    ".lock",
)

RULES = (
    Rule("node_modules", ("node_modules",), _NODE, downloaded=True),
    Rule("node_modules", ("node_modules",), downloaded=True),
    Rule(".next", (".next",)),
    Rule(".turbo", (".turbo",)),
    Rule("builds", ("builds",)),
    Rule("pgdata", ("pgdata",), risk=DATABASE_RISK),
    Rule("dev-runtime", ("dev-runtime",)),
    Rule(".codex-tmp", (".codex-tmp",)),
    Rule("__pycache__", ("__pycache__",)),
    Rule("cargo target", ("target",), ("Cargo.toml",)),
    Rule("maven target", ("target",), ("pom.xml",)),
    Rule("sbt target", ("target",), ("build.sbt",)),
    Rule("virtualenv", (), _PYTHON, "pyvenv.cfg", downloaded=True, only=_IN_VENV),
    Rule("python tests", (".tox", ".nox"), (*_PYTHON, "noxfile.py"), downloaded=True),
    Rule("node output", (".nuxt", ".svelte-kit", ".parcel-cache", ".angular", ".docusaurus"), _NODE),
    Rule("gradle output", ("build", ".gradle"), _GRADLE),
    Rule("cmake build", (), ("CMakeLists.txt",), "CMakeCache.txt"),
    Rule("swift build", (".build",), ("Package.swift",)),
    Rule("cocoapods", ("Pods",), ("Podfile",), downloaded=True),
    Rule(".net output", ("bin", "obj"), _DOTNET),
    Rule("zig output", ("zig-cache", ".zig-cache", "zig-out"), ("build.zig",)),
    Rule("terraform", (".terraform",), ("*.tf",), downloaded=True),
    Rule("elixir build", ("_build",), ("mix.exs",)),
    Rule("dart tool", (".dart_tool",), ("pubspec.yaml",)),
    Rule("haskell build", (".stack-work", "dist-newstyle"), ("stack.yaml", "*.cabal")),
    Rule("tagged cache", (), (), CACHE_TAG),
)

ARCHIVE = Rule("archive")
DUMP = Rule("database dump", risk=DATABASE_RISK)
ARCHIVE_BYTES = 50 * MB

_PACKED = r"(?:\.(?:gz|bz2|xz|zst))?"
_ARCHIVE = re.compile(rf"\.(?:tar{_PACKED}|tgz|tbz2?|txz|zip|7z|rar)$")
_DUMP = re.compile(rf"\.(?:dump|pgdump|pg_dump|rdb|bson){_PACKED}$|dump.*\.(?:sql|tar){_PACKED}$|\.sql\.\w+$")
_DATABASE = re.compile(
    r"(?<![a-z])(?:db|database|pgdata|pg|postgres\w*|mysql|mongo\w*|redis|backups?)(?![a-z])"
)
_EVIDENCE = re.compile(
    r"(?<![a-z])(?:trace|report|log|screenshot|evidence|result|recording|video|transcript|har)s?(?![a-z])"
)
# Every name that `file_rule` can accept, found in a whole listing at once.
FILE_HINT = re.compile(
    r"\.(?i:tar|t[gx]z|tbz2?|zip|7z|rar|gz|bz2|xz|zst|sql|(?:pg_?)?dump|rdb|bson)(?![^\0])"
)

KEY_MATERIAL = re.compile(
    r"(?:keypair\.json|\.(?:pem|key|p12|pfx|jks|keystore|ppk|snk)|id_(?:rsa|ed25519|ecdsa|dsa))(?![^\0])"
)
DATABASE_FILE = re.compile(r"\.(?:db|sqlite3?|vscdb)(?:-wal|-shm|-journal)?$", re.IGNORECASE)

# Where a scratch name is part of an installed program, which no project command rebuilds.
_GLOBAL_PACKAGES = re.compile(r"/(?:lib|lib64|share|libexec)/node_modules$")
_INSTALLED = re.compile(
    r"/\.(?:vscode|cursor|windsurf|vscodium)[^/]*/(?:extensions|bin|cli)/"
    r"|/(?:resources/app|app\.asar\.unpacked)/node_modules(?:/|$)"
    r"|/(?:\.nvm|\.volta|\.asdf|\.pyenv|\.rustup|\.bun/install/global|(?:yarn|pnpm)/global|mise/installs)/"
    r"|/(?:pipx/venvs|uv/tools|site-packages|dist-packages|node_modules|plugins/cache|[^/]+\.app/Contents)/"
    r"|/\.(?:claude|codex|gemini|cursor)/(?:plugins|skills|extensions|local)/"
    r"|/(?:\.config/opencode|nvim/(?:mason|lazy))/"
)


def is_installed(path: str, rule: Rule | None) -> bool:
    """A project's own package may be called `lib`, and then has a manifest."""
    return bool(_INSTALLED.search(path) or (_GLOBAL_PACKAGES.search(path) and not (rule and rule.beside)))


def file_rule(path: str, length: int) -> Rule | None:
    """Judge one file by its path inside the task. An archive of evidence is evidence."""
    name = path.rpartition("/")[2].lower()
    if (_DUMP.search(name) and FILE_HINT.search(name)) or (
        name.endswith(".sql") and (length > MB or "backup" in name)
    ):
        return DUMP
    said = re.sub(r"(?<=[a-z])(?=[A-Z])", "-", path).lower()  # testResults is two words
    if length <= ARCHIVE_BYTES or not _ARCHIVE.search(name) or _EVIDENCE.search(said):
        return None
    return DUMP if _DATABASE.search(said.rpartition("/")[2]) else ARCHIVE
