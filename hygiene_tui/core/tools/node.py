"""The catalogue entry for Node: npm, pnpm, Yarn and bun, and the frameworks' output."""

import fnmatch
import re
from dataclasses import dataclass, replace

from hygiene_tui.core.tools.ecosystem import (
    HEX,
    REMADE,
    TAG,
    Cache,
    ContentType,
    Ecosystem,
    Proof,
    Rule,
    SharingAdvice,
    VersionPolicy,
    unpacked,
)

MANIFEST = "package.json"


@dataclass(frozen=True, slots=True, order=True)
class Manager:
    """A Node package manager."""

    program: str
    install: str
    lockfiles: tuple[str, ...]
    install_records: tuple[str, ...]  # a project's files that list what is installed


NPM = Manager(
    "npm", "npm ci", ("package-lock.json", "npm-shrinkwrap.json"), ("node_modules/.package-lock.json",)
)
PNPM = Manager(
    "pnpm", "pnpm install --frozen-lockfile", ("pnpm-lock.yaml",), ("node_modules/.pnpm/lock.yaml",)
)
YARN = Manager("yarn", "yarn install", ("yarn.lock",), ("node_modules/.yarn-integrity",))
BERRY = replace(YARN, install_records=("node_modules/.yarn-state.yml",))  # Yarn 2 and later
BUN = Manager("bun", "bun install", ("bun.lock", "bun.lockb"), ("bun.lock", "bun.lockb"))
MANAGERS = (PNPM, YARN, BERRY, BUN, NPM)
RECORDS = (
    *(".package-lock.json", ".package-map.json", ".modules.yaml", ".pnpm/lock.yaml"),
    *(".pnpm-workspace-state*.json", ".yarn-integrity", ".yarn-state.yml"),
)

_BUNDLERS = (
    r"\.vite/deps\w*/[^/]+\.(?:js|js\.map|json)"
    rf"|\.cache/(?:babel-loader/{HEX}+\.json(?:\.gz)?|.*\.pack(?:\.gz)?(?:\.old)?)"
)
_PACKAGES = Rule(
    label="node_modules",
    names=("node_modules",),
    proof=Proof(
        contents=ContentType.NODE_PACKAGES,
        layout=_BUNDLERS,
        records="|".join(map(fnmatch.translate, RECORDS)),
    ),
    needs_no_proof_in_tasks=True,
    holds_dependencies=True,
    way_back="install its packages again",
    command_by_lockfile=tuple((name, manager.install) for manager in MANAGERS for name in manager.lockfiles),
)
_OUTPUT = Rule(
    label="node output",
    names=(".nuxt", ".svelte-kit", ".angular", ".docusaurus", ".astro"),
    beside=(MANIFEST,),
    proof=Proof(layout=r"cache/\d[\d.]*/.*"),  # Angular's
    command="npm run build",
    command_by_lockfile=tuple(
        (name, f"{manager.program} run build") for manager in MANAGERS for name in manager.lockfiles
    ),
)
_NEXT = Proof(
    layout=r"(?:dev/)?(?:(?:build|server|static|standalone|diagnostics|types)/.*"
    r"|[^/]+\.(?:json|js)|BUILD_ID|trace(?:-build)?|turbopack|lock|cache/\.\w+)",
    records=r"(?:dev/)?trace(?:-build)?",
    written_last=("trace", "trace-build", "dev/trace"),
    # A running server goes on writing here.
    inner=((r"(?:dev/)?cache/(?:webpack|swc|images|fetch-cache|turbopack|eslint)", Proof(layout=".*")),),
)
_ZIPS = Proof(layout=rf"[^/]+-{HEX}{{10}}-\w+\.zip|\.gitignore")
_UNPLUGGED = Proof(
    contents=ContentType.UNPLUGGED_PACKAGE,
    written_last=("node_modules/*/.ready", "node_modules/*/*/.ready"),
    records=r".*/\.ready",
    is_vendored=True,
)
_OF_YARN = Rule(label="yarn downloads", inside=".yarn", needs_opt_in=True, command="yarn install")

PNPM_STORE = Cache(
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
    signs=("v*/files/[0-9a-f][0-9a-f]",),
    proof=Proof(
        layout=rf"(?:files|index)/{HEX}{{2}}/{HEX}{{30,}}(?:-exec|-.*\.(?:json|mpk))?"
        rf"|index\.db(?:-wal|-shm)?|projects/{HEX}+|links/.*/{HEX}{{30,}}/node_modules/.*"
    ),
    children="v[0-9]*",
    # Pruning also cleans what nobody previewed: the folder where `pnpm dlx` runs, and global installs.
    command=(
        *("pnpm", "store", "prune", "--store-dir={path}"),
        *("--config.cache-dir={path}/tmp", "--config.global-dir={path}/tmp"),
    ),
    env={"COREPACK_ENABLE_NETWORK": "0"},
)
BUN_CACHE = Cache(
    name="bun cache",
    places=(
        "$BUN_INSTALL_CACHE_DIR",
        "$BUN_INSTALL/install/cache",
        "$XDG_CACHE_HOME/.bun/install/cache",
        "~/.bun/install/cache",
    ),
    holds=r".*@.*|[0-9a-f-]+\.(npm|git/)|\.tmp/|links/",
    signs=("*@@@*", "@*/*@@@*"),
    proof=Proof(layout=r"[0-9a-f-]+\.npm", inner=unpacked(r"(?:@[^/]+/)?[^/]+@@@\d+"), own_links=True),
    proves_installs=True,
)
YARN_CACHE = Cache(
    name="Yarn 1 cache",
    places=("$YARN_CACHE_FOLDER", "%cache/yarn"),
    macos_places=("~/Library/Caches/Yarn",),
    holds=r"v\d+/|\.tmp/",
    signs=("v*/npm-*",),
    proof=Proof(
        inner=unpacked(r"v\d+/npm-[^/]+", "node_modules/*/.yarn-metadata.json", "*/*/*/.yarn-metadata.json"),
    ),
    proves_installs=True,
)
YARN_CACHE_OF_ROOT = replace(
    YARN_CACHE,
    name="Yarn 1 cache of root",
    places=("/usr/local/share/.cache/yarn",),
    macos_places=(),
    expires=False,
)
NPM_CACHE = Cache(
    name="npm cache",
    places=("$npm_config_cache/_cacache", "$NPM_CONFIG_CACHE/_cacache", "~/.npm/_cacache"),
    holds=rf"(content|index)-v\d+/|tmp/|_lastverified|{TAG}",
    signs=("content-v*", "index-v*"),
    proof=Proof(
        layout=rf"(?:content-v\d+/\w+|index-v\d+)/{HEX}{{2}}/{HEX}{{2}}/{HEX}+"
        rf"|tmp/{HEX}{{8}}[0-9a-f-]*|_lastverified|{TAG}"
    ),
    proves_installs=True,
)
# Not YARN_CACHE_FOLDER: since Yarn 2 that is a project's own cache, which it may have committed.
BERRY_CACHE = Cache(
    name="Yarn cache",
    places=("$YARN_GLOBAL_FOLDER/cache", "$XDG_DATA_HOME/yarn/berry/cache", "~/.yarn/berry/cache"),
    holds=r".*-[0-9a-f]{10}-\w+\.zip|.*\.tmp|\.gitignore",
    signs=("*.zip",),
    proof=_ZIPS,
    way_back="yarn install",
    proves_installs=True,
)
PLAYWRIGHT = Cache(
    name="Playwright browser",
    places=("$PLAYWRIGHT_BROWSERS_PATH", "%cache/ms-playwright"),
    holds=r"(chromium|firefox|webkit|ffmpeg|android)[a-z0-9_.-]*-\d+/|mcp-.*/|\.links/|\.settings/|__dirlock/",
    signs=("*/INSTALLATION_COMPLETE",),
    proof=Proof(contents=ContentType.ONE_PACKAGE, written_last=("INSTALLATION_COMPLETE",)),
    children="*-*",
    way_back="playwright install",
    caution="Playwright does not download it again by itself, so its tests fail until you do",
)
BROWSER_PROFILE = re.compile(r"mcp-.*")

NODE = Ecosystem(
    name="Node",
    disk_filling_commands=r"(?:npm|pnpm|yarn|bun) "
    r"(?:i|ci|install|add|up|update|upgrade|rebuild|(?:run )?build(?::\S+)?)"
    r"|yarn$|(?:(?:pnpm|yarn)(?: exec)? )?"
    r"(?:(?:next|vite|nuxt|astro|ng|turbo(?: run)?) build|playwright install)",
    sharing_advice=(
        SharingAdvice("node_modules", "package-lock.json", "npm install", "pnpm would share them"),
        SharingAdvice("node_modules", "yarn.lock", "Yarn install", "pnpm would share them"),
        SharingAdvice(
            "node_modules", "pnpm-lock.yaml", "pnpm install", "a store on the same disk would share them"
        ),
    ),
    manifests=(MANIFEST,),
    lockfiles=tuple(dict.fromkeys(name for manager in MANAGERS for name in manager.lockfiles)),
    scratch=(
        replace(_PACKAGES, beside=(MANIFEST,), command="npm install"),
        _PACKAGES,
        replace(_OF_YARN, names=("cache",), proof=_ZIPS, proves_installs=True),
        replace(_OF_YARN, names=("unplugged",), proof=Proof(inner=(("[^/]+", _UNPLUGGED),))),
        _OUTPUT,
        replace(
            _OUTPUT, label=".next", names=(".next",), beside=(), proof=_NEXT, needs_no_proof_in_tasks=True
        ),
        Rule(
            label="node output",
            names=(".parcel-cache",),
            beside=(MANIFEST,),
            proof=Proof(layout=rf"(?:\w+-)?{HEX}{{16}}[\w.-]*|(?:data|lock)\.mdb"),
            way_back=REMADE,
        ),
        Rule(
            label="nx cache",
            names=(".nx",),
            beside=("nx.json", MANIFEST),
            proof=Proof(layout=r"cache/(?:\d+|terminalOutputs)/.*|workspace-data/.*"),
            way_back=REMADE,
        ),
        Rule(
            label=".turbo",
            names=(".turbo",),
            proof=Proof(
                layout=rf"cache/{HEX}+(?:\.tar\.zst|-\w+\.json)|turbo-[^/]+\.log|(?:daemon|cookies)/.*"
            ),
            needs_no_proof_in_tasks=True,
            way_back=REMADE,
        ),
    ),
    caches=(
        PNPM_STORE,
        NPM_CACHE,
        Cache(
            name="npx package",
            places=("$npm_config_cache/_npx", "$NPM_CONFIG_CACHE/_npx", "~/.npm/_npx"),
            holds=r"[0-9a-f]+/",
            signs=("*/node_modules",),
            children="[!.]*",
            way_back="npx downloads it when it next runs",
        ),
        BUN_CACHE,
        YARN_CACHE,
        YARN_CACHE_OF_ROOT,
        BERRY_CACHE,
        PLAYWRIGHT,
        Cache(
            name="Puppeteer browser",
            places=("$PUPPETEER_CACHE_DIR/*", "~/.cache/puppeteer/*"),
            holds=r"(linux|mac|win)\w*-[\w.]+/|\.metadata",
            signs=("*-*/chrom*", "*-*/[fF]irefox*"),
            proof=Proof(inner=unpacked("[^/]+")),
            children="*-*[0-9]",
            way_back="`npx puppeteer browsers install` in a project that needs it",
            caution="Puppeteer does not download it again by itself",
            expires=False,
            versions=VersionPolicy(
                package="puppeteer-core",
                files=("lib/puppeteer/revisions.js", "lib/cjs/puppeteer/revisions.js"),
                pattern=r"(?m)^ +'?(?:chrom|firefox)[\w-]*'?: '([\w.]+)'",
            ),
        ),
        Cache(
            name="Cypress version",
            places=("$CYPRESS_CACHE_FOLDER", "%cache/Cypress"),
            holds=r"\d+\.\d+\.\d+/",
            signs=("*/Cypress*",),
            proof=Proof(inner=unpacked(r"Cypress(?:\.app)?")),
            children="[0-9]*",
            way_back="`npx cypress install` in a project that needs it",
            caution="Cypress does not download it again by itself",
            expires=False,
            versions=VersionPolicy(
                package="cypress",
                files=(MANIFEST,),
                pattern=r'cypress(?:@(?:npm:)?|/|[^\n]*\s+"?version"?:? "?)(\d+\.\d+\.\d+)',
            ),
        ),
    ),
)
