"""The folders that count as scratch, what each may hold, and what rebuilds it."""

from dataclasses import dataclass, replace
from enum import IntEnum

KEEP_MARKER = ".hygiene-keep"
BARE_REPOSITORY = frozenset(("HEAD", "objects", "refs"))  # a folder that holds all of these
CACHE_TAG = "CACHEDIR.TAG"
CACHE_SIGNATURE = b"Signature: 8a477f597d28d172789f06886806bc55"
DATABASE_RISK = "database copy"


class Zone(IntEnum):
    """Who writes in a folder. That settles which of its files a rule fails to explain."""

    PERSONAL = 0  # not scratch
    OUTPUT = 1  # a build tool: all is explained but databases, state, secrets and models
    MIXED = 2  # perhaps a person too: sources and documents are unexplained as well
    STRAY = 3  # not the tool, by its known layout: so are results, logs and pictures
    STRANGER = 4  # surely not the tool: nothing is explained
    PACKAGES = 5  # downloads, or a tool's own bookkeeping: all is explained
    STORE = 6  # version control: never a candidate


@dataclass(frozen=True, slots=True, kw_only=True)
class Rule:
    """A folder is scratch when it meets every one of `names`, `beside` and `holds` that the rule sets."""

    label: str
    names: tuple[str, ...] = ()  # its own name is one of these
    beside: tuple[str, ...] = ()  # one of these globs matches a sibling
    holds: tuple[str, ...] = ()  # it directly contains all of these
    inside: Zone = Zone.OUTPUT
    layout: tuple[tuple[str, Zone], ...] = ()  # children that match a regular expression are another zone
    ledger: tuple[str, str] | None = None  # the file that lists its packages, and the expression for one
    keeps_reports: bool = False  # test reports lie among its output, and stay
    plain_word: bool = False  # people name their own folders so too
    risk: str = ""
    doubt: str = ""  # why nothing is known to bring it back
    way_back: str | None = None
    way_back_by_lockfile: tuple[tuple[str, str], ...] = ()


_NODE = ("package.json",)
_PYTHON = ("pyproject.toml", "setup.py", "setup.cfg", "requirements*.txt", "Pipfile", "tox.ini", "uv.lock")
_GRADLE = ("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts")
_DOTNET = ("*.csproj", "*.fsproj", "*.vbproj")
MANIFESTS = (*_NODE, *_PYTHON, *_GRADLE, "Cargo.toml", "CMakeLists.txt", "go.mod", "pom.xml")

_NODE_MANAGERS = (
    ("pnpm-lock.yaml", "pnpm", "install --frozen-lockfile"),
    ("yarn.lock", "yarn", "install"),
    ("bun.lock", "bun", "install"),
    ("bun.lockb", "bun", "install"),
    ("package-lock.json", "npm", "ci"),
    ("npm-shrinkwrap.json", "npm", "ci"),
)
_NODE_INSTALL = tuple((lockfile, f"{tool} {verb}") for lockfile, tool, verb in _NODE_MANAGERS)
_NODE_BUILD = tuple((lockfile, f"{tool} run build") for lockfile, tool, _ in _NODE_MANAGERS)
_PYTHON_INSTALL = (
    ("uv.lock", "uv sync"),
    ("poetry.lock", "poetry install"),
    ("pdm.lock", "pdm install"),
    ("Pipfile.lock", "pipenv sync"),
    ("requirements.txt", "python3 -m venv {name} && {name}/bin/pip install -r requirements.txt"),
    ("pyproject.toml", "python3 -m venv {name} && {name}/bin/pip install -e ."),
)
_REMADE = "its tool makes it again"


def _node_modules(beside: tuple[str, ...], way_back: str) -> Rule:
    return Rule(
        label="node_modules",
        names=("node_modules",),
        beside=beside,
        inside=Zone.PACKAGES,
        layout=((r"\.pnpm_patches", Zone.STRANGER),),  # an edit in progress
        ledger=("{folder}/.package-lock.json", r'node_modules/([^/"]+)'),
        way_back=way_back,
        way_back_by_lockfile=_NODE_INSTALL,
    )


def _node_output(label: str, *names: str, beside: tuple[str, ...] = _NODE) -> Rule:
    return Rule(
        label=label,
        names=names,
        beside=beside,
        layout=((r"cache|dev|build", Zone.PACKAGES),),
        way_back="npm run build",
        way_back_by_lockfile=_NODE_BUILD,
    )


def _virtualenv(holds: tuple[str, ...], beside: tuple[str, ...] = ()) -> Rule:
    own = r"bin|etc|include|man|share|pyvenv\.cfg|CACHEDIR\.TAG|\.gitignore|\.lock|\.DS_Store"
    return Rule(
        label="virtualenv",
        beside=beside,
        holds=holds,
        inside=Zone.STRANGER,
        layout=((own, Zone.PACKAGES), (r"lib|lib64", Zone.STRAY)),
        way_back="make the environment again, and install its packages",
        way_back_by_lockfile=_PYTHON_INSTALL,
    )


def _cargo(names: tuple[str, ...] = (), beside: tuple[str, ...] = (), holds: tuple[str, ...] = ()) -> Rule:
    own = r"debug|release|doc|package|tmp|cxxbridge|flycheck\d*|rust-analyzer|\..*\.json|wasm\S+"
    triple = r"(?:x86_64|i686|aarch64|arm|thumb|riscv|powerpc|s390x|bpf|sbf)\w*-[\w.-]+"
    return Rule(
        label="cargo target",
        names=names,
        beside=beside,
        holds=holds,
        inside=Zone.STRAY,
        layout=((own, Zone.OUTPUT), (triple, Zone.OUTPUT)),
        keeps_reports=bool(names),
        way_back="cargo build",
        way_back_by_lockfile=(("Cargo.lock", "cargo build --locked"),),
    )


def _bookkeeping(label: str, *names: str, beside: tuple[str, ...] = (), holds: tuple[str, ...] = ()) -> Rule:
    return Rule(label=label, names=names, beside=beside, holds=holds, inside=Zone.PACKAGES, way_back=_REMADE)


# The most specific first: the first rule that a folder meets judges it.
RULES = (
    _virtualenv(("pyvenv.cfg",), _PYTHON),
    _virtualenv(("pyvenv.cfg", CACHE_TAG)),
    replace(
        _virtualenv(("pyvenv.cfg", "bin", "lib")), doubt="no manifest beside it says what to install again"
    ),
    Rule(
        label="cmake build",
        beside=("CMakeLists.txt",),
        holds=("CMakeCache.txt",),
        layout=(
            (
                r"(?:.*[-_])?(?:reports?|results?)(?:\.(?:json|xml|txt))?|.*\.(?:log|png)|junit.*\.xml",
                Zone.STRANGER,
            ),
        ),
        way_back="cmake -B {name} && cmake --build {name}",
    ),
    _node_modules(_NODE, "npm install"),
    _node_modules((), "install its packages again"),
    _cargo(("target",), ("Cargo.toml",)),
    _cargo(holds=(".rustc_info.json", CACHE_TAG)),
    Rule(
        label="maven target",
        names=("target",),
        beside=("pom.xml",),
        keeps_reports=True,
        way_back="mvn package",
    ),
    Rule(
        label="sbt target",
        names=("target",),
        beside=("build.sbt",),
        keeps_reports=True,
        way_back="sbt compile",
    ),
    Rule(
        label="gradle output",
        names=("build",),
        beside=_GRADLE,
        keeps_reports=True,
        way_back="gradle assemble",
        way_back_by_lockfile=(("gradlew", "./gradlew assemble"),),
    ),
    Rule(
        label="gradle output",
        names=(".gradle",),
        beside=_GRADLE,
        inside=Zone.PACKAGES,
        layout=((r"gradle\.properties|init\..*", Zone.STRANGER),),
        way_back=_REMADE,
    ),
    Rule(
        label="python tests",
        names=(".tox", ".nox"),
        beside=(*_PYTHON, "noxfile.py"),
        inside=Zone.PACKAGES,
        way_back="the next test run makes it again",
    ),
    _node_output("node output", ".nuxt", ".svelte-kit", ".angular", ".docusaurus", ".astro"),
    _bookkeeping("node output", ".parcel-cache", beside=_NODE),
    Rule(
        label="nx cache",
        names=(".nx",),
        beside=("nx.json", *_NODE),
        inside=Zone.STRANGER,
        layout=((r"cache|workspace-data|installation|\.DS_Store", Zone.PACKAGES),),
        way_back=_REMADE,
    ),
    Rule(
        label="swift build",
        names=(".build",),
        beside=("Package.swift",),
        layout=((r"checkouts|repositories|artifacts|registry|index-build|prebuilts", Zone.PACKAGES),),
        way_back="swift build",
    ),
    Rule(
        label="cocoapods",
        names=("Pods",),
        beside=("Podfile",),
        inside=Zone.PACKAGES,
        way_back="pod install",
        way_back_by_lockfile=(("Podfile.lock", "pod install"),),
    ),
    Rule(
        label=".net output",
        names=("bin",),
        beside=_DOTNET,
        inside=Zone.STRAY,
        layout=((r"(?i)debug.*|release.*|x64|x86|arm64|any ?cpu|net.*", Zone.OUTPUT),),
        way_back="dotnet build",
    ),
    Rule(
        label=".net output",
        names=("obj",),
        beside=_DOTNET,
        layout=((r".*\.(?:obj|mtl)", Zone.STRANGER),),  # 3D models
        way_back="dotnet build",
    ),
    Rule(
        label="zig output",
        names=("zig-cache", ".zig-cache", "zig-out"),
        beside=("build.zig",),
        way_back="zig build",
    ),
    Rule(
        label="terraform",
        names=(".terraform",),
        beside=("*.tf",),
        inside=Zone.STRAY,
        layout=((r"providers|modules|plugins", Zone.PACKAGES), (r"environment", Zone.STRANGER)),
        way_back="terraform init",
    ),
    Rule(label="elixir build", names=("_build",), beside=("mix.exs",), way_back="mix compile"),
    Rule(
        label="elixir deps",
        names=("deps",),
        beside=("mix.exs",),
        inside=Zone.PACKAGES,
        ledger=("{folder}/../mix.lock", r'"(\w+)"(?::| =>)'),
        plain_word=True,
        way_back="mix deps.get",
        way_back_by_lockfile=(("mix.lock", "mix deps.get"),),
    ),
    Rule(
        label="composer vendor",
        names=("vendor",),
        beside=("composer.json",),
        holds=("autoload.php",),
        inside=Zone.PACKAGES,
        layout=((r"autoload\w*\.php|bin|composer", Zone.PACKAGES),),
        ledger=("{folder}/composer/installed.json", r'"name": ?"([^/"\\]+)\\?/'),
        way_back="composer install",
        way_back_by_lockfile=(("composer.lock", "composer install"),),
    ),
    Rule(label="dart tool", names=(".dart_tool",), beside=("pubspec.yaml",), way_back="dart pub get"),
    Rule(
        label="flutter build",
        names=("build",),
        beside=("pubspec.yaml",),
        keeps_reports=True,
        way_back="flutter build",
    ),
    Rule(
        label="haskell build",
        names=(".stack-work", "dist-newstyle"),
        beside=("stack.yaml", "*.cabal"),
        way_back="cabal build",
        way_back_by_lockfile=(("stack.yaml", "stack build"),),
    ),
    _node_output(".next", ".next", beside=()),
    _bookkeeping(".turbo", ".turbo"),
    Rule(label="xcode build", names=("DerivedData",), way_back="Xcode builds it again"),
    Rule(label="__pycache__", names=("__pycache__",), inside=Zone.STRAY, way_back="Python makes it again"),
    Rule(label="pgdata", names=("pgdata",), plain_word=True, risk=DATABASE_RISK),
    Rule(label=".codex-tmp", names=(".codex-tmp",), inside=Zone.MIXED, way_back=_REMADE),
    Rule(
        label="builds", names=("builds",), inside=Zone.MIXED, plain_word=True, way_back="run the build again"
    ),
    Rule(
        label="dev-runtime",
        names=("dev-runtime",),
        inside=Zone.MIXED,
        plain_word=True,
        way_back="start the development environment again",
    ),
    _bookkeeping(
        "tagged cache", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".tox", "registry", holds=(CACHE_TAG,)
    ),
    _bookkeeping("tagged cache", holds=(CACHE_TAG, "archive-v0")),  # uv's
)

# People also tag a folder just to keep it out of backups, so this rule yields to every other.
TAGGED_CACHE = Rule(label="tagged cache", holds=(CACHE_TAG,), inside=Zone.MIXED, way_back=_REMADE)
TAGGED_FOLDER = replace(TAGGED_CACHE, inside=Zone.STRAY, way_back=None)  # its name does not say cache
