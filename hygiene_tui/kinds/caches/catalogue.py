"""The allow-list of caches: where each lies, what its tool puts there, and how it goes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto


class Dependents(Enum):
    """What may need a cache in order to run."""

    NONE = auto()
    LINKS = auto()  # an environment made of symbolic links into it
    PLUG_N_PLAY = auto()  # a Yarn project that loads its packages from it


@dataclass(frozen=True, slots=True, kw_only=True)
class Cache:
    name: str
    # Each begins with `~` or with a variable. `%cache` stands for the usual cache folders of the platform.
    places: tuple[str, ...]
    macos_places: tuple[str, ...] = ()
    holds: str  # a regular expression for the names directly in it; a folder's name ends in a slash
    proof: tuple[str, ...]  # globs, one of which must match when it is not in its usual place
    way_back: str
    children: str = ""  # a glob: each child that matches is an item, and the folder itself stays
    command: tuple[str, ...] = ()  # cleans `{path}`; without one, the folder is removed
    env: Mapping[str, str] = field(default_factory=dict)
    dependents: Dependents = Dependents.NONE
    caution: str = ""  # why it may hold what no download brings back


_TAG = r"CACHEDIR\.TAG"
_DOWNLOADED = "the next install downloads what it needs"
_COMPILED = "the next build compiles what it needs"

PNPM = Cache(
    name="pnpm store",
    places=(
        "$pnpm_config_store_dir",
        "$PNPM_CONFIG_STORE_DIR",
        "$npm_config_store_dir",
        "$NPM_CONFIG_STORE_DIR",
        "$PNPM_HOME/store",
        "$XDG_DATA_HOME/pnpm/store",
        "~/.local/share/pnpm/store",
        "~/.pnpm-store",
    ),
    macos_places=("~/Library/pnpm/store",),
    holds=r"v\d+/",
    proof=("v*/files/[0-9a-f][0-9a-f]",),
    children="v[0-9]*",
    # Pruning also clears pnpm's cache folder, where `pnpm dlx` programs run, and which nobody previewed.
    command=("pnpm", "store", "prune", "--store-dir={path}", "--config.cache-dir={path}/tmp"),
    env={"COREPACK_ENABLE_NETWORK": "0"},
    dependents=Dependents.LINKS,
    way_back=_DOWNLOADED,
)
BUN = Cache(
    name="bun cache",
    places=(
        "$BUN_INSTALL_CACHE_DIR",
        "$BUN_INSTALL/install/cache",
        "$XDG_CACHE_HOME/.bun/install/cache",
        "~/.bun/install/cache",
    ),
    holds=r".*@.*|[0-9a-f-]+\.(npm|git/)|\.tmp/|links/",
    proof=("*@@@*", "@*/*@@@*"),
    dependents=Dependents.LINKS,
    way_back=_DOWNLOADED,
)
PLAYWRIGHT = Cache(
    name="Playwright browser",
    places=("$PLAYWRIGHT_BROWSERS_PATH", "%cache/ms-playwright"),
    holds=r"(chromium|firefox|webkit|ffmpeg|android)[a-z0-9_.-]*-\d+/|mcp-.*/|\.links/|\.settings/|__dirlock/",
    proof=("*/INSTALLATION_COMPLETE",),
    children="*-*",
    way_back="playwright install",
    caution="Playwright does not download it again by itself, so its tests fail until you do",
)
BROWSER_PROFILE = re.compile(r"mcp-.*")

CACHES = (
    Cache(
        name="uv cache",
        places=("$UV_CACHE_DIR", "%cache/uv"),
        holds=rf"[a-z-]+-v\d+/|{_TAG}|\.gitignore|\.lock|\.tmp\w+/?",
        proof=("CACHEDIR.TAG",),
        command=("uv", "cache", "clean", "--no-config", "--cache-dir={path}"),
        env={"UV_NO_CACHE": "0", "UV_LOCK_TIMEOUT": "30"},
        dependents=Dependents.LINKS,
        way_back=_DOWNLOADED,
    ),
    PNPM,
    Cache(
        name="npm cache",
        places=("$npm_config_cache/_cacache", "$NPM_CONFIG_CACHE/_cacache", "~/.npm/_cacache"),
        holds=rf"(content|index)-v\d+/|tmp/|_lastverified|{_TAG}",
        proof=("content-v*", "index-v*"),
        way_back=_DOWNLOADED,
    ),
    Cache(
        name="npx package",
        places=("$npm_config_cache/_npx", "$NPM_CONFIG_CACHE/_npx", "~/.npm/_npx"),
        holds=r"[0-9a-f]+/",
        proof=("*/node_modules",),
        children="[!.]*",
        way_back="npx downloads it when it next runs",
    ),
    Cache(
        name="pip cache",
        places=("$PIP_CACHE_DIR", "%cache/pip"),
        holds=rf"http(-v\d+)?/|wheels/|selfcheck(/|\.json)|{_TAG}",
        proof=("http*/[0-9a-f]/[0-9a-f]", "wheels/[0-9a-f][0-9a-f]/[0-9a-f][0-9a-f]"),
        way_back="the next install downloads or builds what it needs",
    ),
    Cache(
        name="Poetry cache",
        places=("$POETRY_CACHE_DIR/cache", "%cache/pypoetry/cache"),
        holds=r"repositories/",
        proof=("repositories/*/_http", "repositories/*/[0-9a-f][0-9a-f]"),
        way_back=_DOWNLOADED,
    ),
    Cache(
        name="Poetry downloads",
        places=("$POETRY_CACHE_DIR/artifacts", "%cache/pypoetry/artifacts"),
        holds=r"[0-9a-f]{2}/",
        proof=("??/??/??",),
        way_back=_DOWNLOADED,
    ),
    BUN,
    Cache(
        name="Yarn 1 cache",
        places=("$YARN_CACHE_FOLDER", "%cache/yarn"),
        macos_places=("~/Library/Caches/Yarn",),
        holds=r"v\d+/|\.tmp/",
        proof=("v*/npm-*",),
        dependents=Dependents.PLUG_N_PLAY,
        way_back=_DOWNLOADED,
    ),
    # Not YARN_CACHE_FOLDER: since Yarn 2 that is a project's own cache, which it may have committed.
    Cache(
        name="Yarn cache",
        places=("$YARN_GLOBAL_FOLDER/cache", "$XDG_DATA_HOME/yarn/berry/cache", "~/.yarn/berry/cache"),
        holds=r".*-[0-9a-f]{10}-\w+\.zip|.*\.tmp|\.gitignore",
        proof=("*.zip",),
        dependents=Dependents.PLUG_N_PLAY,
        way_back="yarn install",
    ),
    Cache(
        name="Cargo registry",
        places=("$CARGO_HOME/registry", "~/.cargo/registry"),
        holds=rf"(cache|index|src)/|{_TAG}",
        proof=("cache/*/*.crate",),
        way_back="the next build downloads what it needs",
    ),
    Cache(
        name="Cargo git cache",
        places=("$CARGO_HOME/git", "~/.cargo/git"),
        holds=rf"(db|checkouts)/|{_TAG}",
        proof=("checkouts/*/*/.cargo-ok",),
        way_back="the next build downloads what it needs",
    ),
    Cache(
        name="Go module cache",
        places=("$GOMODCACHE", "$GOPATH/pkg/mod", "~/go/pkg/mod"),
        holds=r"cache/|[a-z0-9!.-]+\.[a-z]+(@v.*)?/",
        proof=("cache/download",),
        way_back="the next build downloads what it needs",
    ),
    Cache(
        name="Go build cache",
        places=("$GOCACHE", "%cache/go-build"),
        holds=r"[0-9a-f]{2}/|README|(trim|testexpire|log)\.txt",
        proof=("ff",),
        way_back=_COMPILED,
    ),
    Cache(
        name="Gradle cache",
        places=("$GRADLE_USER_HOME/caches", "~/.gradle/caches"),
        holds=rf"\d[\w.-]*/|[a-z-]+-\d+/|keyrings/|{_TAG}|[\w-]+\.(lock|properties)",
        proof=("modules-[0-9]*", "journal-[0-9]*"),
        way_back="the next build downloads and compiles what it needs",
    ),
    # Its settings may lie in the same folder, and its own command spares them.
    Cache(
        name="ccache",
        places=("$CCACHE_DIR", "%cache/ccache", "~/.ccache"),
        holds=rf"[0-9a-f]/|tmp/|lock/|stats|ccache\.conf|inode-cache.*|{_TAG}",
        proof=("[0-9a-f]/stats", "[0-9a-f]/[0-9a-f]/stats"),
        command=("ccache", "--clear"),
        env={"CCACHE_DIR": "{path}"},
        way_back=_COMPILED,
    ),
    Cache(
        name="Xcode DerivedData",
        places=(),
        macos_places=("~/Library/Developer/Xcode/DerivedData",),
        holds=r".*-[a-z]{28}/|.*\.noindex/",
        proof=("*/info.plist",),
        way_back=_COMPILED,
    ),
    Cache(
        name="Maven repository",
        places=("~/.m2/repository",),
        holds=r".*/|.*\.xml(\.sha1)?|.*\.properties",
        proof=("org/apache/maven",),
        way_back="the next build downloads what was published",
        caution="it also holds what `mvn install` built here, which no download brings back",
    ),
    Cache(
        name="Hugging Face cache",
        places=("$HF_HUB_CACHE", "$HUGGINGFACE_HUB_CACHE", "$HF_HOME/hub", "%cache/huggingface/hub"),
        holds=rf"[a-z]+--.*/|\.locks/|blobs/|version\w*\.txt|tmp\w+|{_TAG}",
        proof=("*--*/snapshots",),
        way_back="the next use downloads what is still published",
        caution="a model that was withdrawn, or is gated, may not download again",
    ),
    PLAYWRIGHT,
)
BY_NAME = {cache.name: cache for cache in CACHES}
# Every variable that can move a cache.
VARIABLES = frozenset(
    place[1:].partition("/")[0] for cache in CACHES for place in cache.places if place.startswith("$")
)
