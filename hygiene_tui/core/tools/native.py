"""Catalogue entries for what compiles to machine code: Rust, C and C++, Go, Swift, Bazel, Zig, Haskell."""

from dataclasses import replace

from hygiene_tui.core.tools.ecosystem import (
    BY_FIRST_BYTES,
    CACHE_TAG,
    COMPILED,
    HEX,
    REMADE,
    TAG,
    Cache,
    ContentType,
    Ecosystem,
    Proof,
    Rule,
    SharingAdvice,
    unpacked,
    vendored,
)

_FETCHED = "the next build downloads what it needs"

_UNIT = rf"[^/]+-{HEX}{{16}}"
_FINGERPRINT = rf"(?:\.fingerprint/{_UNIT}|build/[^/]+/{HEX}{{16}}/fingerprint)"  # in its two layouts
_TARGET = Rule(
    label="cargo target",
    proof=Proof(
        contents=ContentType.CARGO_OUTPUT,
        layout=rf"(?:[^/]+/){{1,3}}(?:(?:deps|examples)/{_UNIT}(?:\..*)?|incremental/[^/]+/s-.*\.(?:bin|o|bc|rmeta|lock)"
        rf"|{_FINGERPRINT}/(?:(?:dep|output|lib|bin|test|run|build|doc|example|bench)-[^/]*|invoked\.timestamp)"
        rf"|build/{_UNIT}/(?:out/.*|build.script.*|output|stderr|root-output|invoked\.timestamp)"
        rf"|build/[^/]+/{HEX}{{16}}/(?:out|run)/.*)"
        r"|(?:[^/]+/)?doc/.*\.(?:html|js|css|woff2)|.*\.dSYM/Contents/.*",
        records=rf"{TAG}|\.rustc_info\.json"
        rf"|(?:[^/]+/){{1,3}}(?:\.cargo[\w-]*lock|[^/]+\.d|{_FINGERPRINT}/[^/]+\.json)",
        written_last=tuple(
            f"{profile}/{unit}/*.json"
            for profile in ("*", "*/*")
            for unit in (".fingerprint/*", "build/*/*/fingerprint")
        ),
    ),
    way_back="cargo build",
)
_REGISTRY = Proof(
    layout=rf"cache/[^/]+/[^/]+\.crate|index/[^/]+/(?:\.cache/.*|config\.json)|{TAG}",
    inner=unpacked("src/[^/]+/[^/]+", ".cargo-ok"),
)
RUST = Ecosystem(
    name="Rust",
    disk_filling_commands="cargo (?:b|build|install|fetch|vendor)",
    sharing_advice=(
        SharingAdvice("cargo target", "Cargo.lock", "Cargo build", "one CARGO_TARGET_DIR would share them"),
    ),
    manifests=("Cargo.toml",),
    lockfiles=("Cargo.lock",),
    checks=("Cargo.toml", "cargo build", "cargo test"),
    scratch=(
        replace(
            _TARGET,
            names=("target",),
            beside=("Cargo.toml",),
            keeps_reports=True,
            command="cargo build",
            command_by_lockfile=(("Cargo.lock", "cargo build --locked"),),
        ),
        replace(_TARGET, holds=(".rustc_info.json", CACHE_TAG)),
        Rule(label="tagged cache", names=("registry",), holds=(CACHE_TAG,), proof=_REGISTRY, way_back=REMADE),
    ),
    caches=(
        Cache(
            name="Cargo registry",
            places=("$CARGO_HOME/registry", "~/.cargo/registry"),
            holds=rf"(cache|index|src)/|{TAG}",
            signs=("cache/*/*.crate",),
            proof=_REGISTRY,
            way_back=_FETCHED,
        ),
        Cache(
            name="Cargo git cache",
            places=("$CARGO_HOME/git", "~/.cargo/git"),
            holds=rf"(db|checkouts)/|{TAG}",
            signs=("checkouts/*/*/.cargo-ok",),
            way_back="the next build fetches what is still on its server",
            caution="a lockfile may name a commit that its server no longer has",
        ),
    ),
)

CMAKE_OUTPUT = Proof(
    contents=ContentType.CMAKE_OUTPUT,
    compiled=r"(?:.*/)?CMakeFiles/.*",
    layout=r"(?:.*/)?CMakeFiles/.*(?:\.o\.d|/compiler_depend\.internal|/CMake\w+CompilerId\.\w+)"
    r"|\.ninja_deps",
    records=r"CMakeCache\.txt|build\.ninja|\.ninja_log|compile_commands\.json"
    r"|(?:.*/)?(?:Makefile|cmake_install\.cmake|CTestTestfile\.cmake|CMakeFiles/(?:.*/)?"
    r"(?:[^/]+\.(?:cmake|make|ninja|ts|marks|check_cache)|Makefile2|CMake[\w.]+|link\.txt|TargetDirectories\.txt))",
    # Each run of make creates `Progress`, and removes it if it succeeds.
    written_last=("CMakeFiles", "CMakeFiles/Progress", ".ninja_log"),
    inner=vendored("_deps/[^/]+-src"),
)
_MESON_OUTPUT = Proof(
    contents=ContentType.MESON_OUTPUT,
    compiled=r"meson-private/.*",
    layout=r"\.ninja_deps",
    records=rf"{TAG}|\.(?:git|hg)ignore|\.ninja_log|build\.ninja|compile_commands\.json|meson-(?:private|info|logs)/.*",
    written_last=(".ninja_log",),
    own_links=True,
)
CMAKE = Ecosystem(
    name="C and C++",
    disk_filling_commands=r"cmake --build|(?:make|ninja)(?: \d+)?(?: (?:all|install|build\S*)|$)|bazel build",
    manifests=("CMakeLists.txt",),
    checks=("CMakeLists.txt", "cmake -B build && cmake --build build", "ctest --test-dir build"),
    scratch=(
        Rule(
            label="cmake build",
            beside=("CMakeLists.txt",),
            holds=("CMakeCache.txt",),
            proof=CMAKE_OUTPUT,
        ),
        Rule(label="meson build", holds=("meson-private", CACHE_TAG), proof=_MESON_OUTPUT),
    ),
    caches=(
        # Its settings may lie in the same folder, and its own command spares them.
        Cache(
            name="ccache",
            places=("$CCACHE_DIR", "%cache/ccache", "~/.ccache"),
            holds=rf"[0-9a-f]/|tmp/|lock/|stats|ccache\.conf|inode-cache.*|{TAG}",
            signs=("[0-9a-f]/stats", "[0-9a-f]/[0-9a-f]/stats"),
            proof=Proof(
                layout=rf"(?:{HEX}/)+(?:[0-9a-z]{{20,}}[\w.-]*|stats|{TAG})|(?:tmp/)?inode-cache.*|lock/.*"
            ),
            command=("ccache", "--clear"),
            env={"CCACHE_DIR": "{path}"},
            way_back=COMPILED,
        ),
    ),
)

GO = Ecosystem(
    name="Go",
    disk_filling_commands="go (?:build|install|get|mod download)",
    manifests=("go.mod", "go.work"),
    lockfiles=("go.sum",),
    checks=("go.mod", "go build ./...", "go test ./..."),
    caches=(
        Cache(
            name="Go module cache",
            places=("$GOMODCACHE", "$GOPATH/pkg/mod", "~/go/pkg/mod"),
            holds=r"cache/|[a-z0-9!.-]+\.[a-z]+(@v.*)?/",
            signs=("cache/download",),
            proof=Proof(
                layout=r"cache/(?:download/(?:.*/@v/[^/]+|sumdb/.*)|lock)", inner=unpacked(r".*@v\d[^/]*")
            ),
            way_back=_FETCHED,
        ),
        Cache(
            name="Go build cache",
            places=("$GOCACHE", "%cache/go-build"),
            holds=r"[0-9a-f]{2}/|fuzz/|README|(trim|testexpire|log)\.txt",
            signs=("ff",),
            proof=Proof(
                layout=rf"{HEX}{{2}}/{HEX}+-[ad](?:/[^/]+)?|fuzz/.*/{HEX}{{16,}}|README|(?:trim|testexpire|log)\.txt"
            ),
            way_back=COMPILED,
        ),
    ),
)

_XCODE = Proof(
    compiled=r"(?:.*/)?(?:Build|Products|debug|release|SourcePackages|artifacts|plugins)/.*",
    layout=r"(?:.*/)?(?:[^/]+\.noindex|ModuleCache|index-build|index/store)/.*"
    r"|.*\.swift(?:module|deps|doc|sourceinfo)|build\.db",
)
_DERIVED_DATA = Cache(
    name="Xcode DerivedData",
    places=(),
    macos_places=("~/Library/Developer/Xcode/DerivedData",),
    holds=r".*-[a-z]{28}/|.*\.noindex/",
    signs=("*/info.plist",),
    proof=_XCODE,
    way_back=COMPILED,
)
SWIFT = Ecosystem(
    name="Swift",
    disk_filling_commands="swift build|xcodebuild.* (?:build|archive)|pod install",
    manifests=("Package.swift", "Podfile"),
    lockfiles=("Package.resolved", "Podfile.lock"),
    checks=("Package.swift", "swift build", "swift test"),
    scratch=(
        Rule(
            label="swift build",
            names=(".build",),
            beside=("Package.swift",),
            proof=_XCODE,
            command="swift build",
        ),
        Rule(
            label="cocoapods",
            names=("Pods",),
            beside=("Podfile",),
            proof=Proof(inner=vendored("[^/]+"), listed_in=("Manifest.lock", r'\n  - "?([^/ "\n]+)')),
            command="pod install",
            command_by_lockfile=(("Podfile.lock", "pod install"),),
        ),
        Rule(label="xcode build", names=("DerivedData",), proof=_XCODE, way_back="Xcode builds it again"),
    ),
    caches=(
        _DERIVED_DATA,
        replace(
            _DERIVED_DATA,
            name="Xcode project data",
            children="*-" + "[a-z]" * 28,
            expires=False,
            workspace=("info.plist", "WorkspacePath"),
            part_of=_DERIVED_DATA.name,
        ),
        replace(
            _DERIVED_DATA,
            name="Xcode shared cache",
            proof=Proof(layout=".*"),
            children="*.noindex",
            expires=False,
            part_of=_DERIVED_DATA.name,
        ),
    ),
)

BAZEL = Ecosystem(
    name="Bazel",
    caches=(
        Cache(
            name="Bazel output base",
            places=("%cache/bazel/_bazel_*",),
            macos_places=("~/Library/Caches/bazel/_bazel_*", "/private/var/tmp/_bazel_*"),
            holds=rf"{HEX}{{32}}/|install/|cache/",
            signs=("*/DO_NOT_BUILD_HERE",),
            # A test's logs are evidence, and a download that is newer than its marker was edited.
            proof=Proof(
                layout=r"execroot/[^/]+/bazel-out/(?![^/]+/testlogs/).*|action_cache/.*|external/@[^/]+\.marker",
                inner=(("external/[^/]+", Proof(layout=".*", marker="@{}.marker")),),
            ),
            children=HEX * 32,
            way_back=COMPILED,
            expires=False,
            workspace=("DO_NOT_BUILD_HERE", ""),
        ),
    ),
)

ZIG = Ecosystem(
    name="Zig",
    disk_filling_commands="zig build",
    manifests=("build.zig",),
    checks=("build.zig", "zig build", "zig build test"),
    scratch=(
        Rule(
            label="zig output",
            names=("zig-cache", ".zig-cache", "zig-out"),
            beside=("build.zig",),
            proof=replace(BY_FIRST_BYTES, layout=rf"[hoz]/{HEX}{{32}}(?:[./].*)?"),
            command="zig build",
        ),
    ),
)

HASKELL = Ecosystem(
    name="Haskell",
    manifests=("stack.yaml", "*.cabal"),
    scratch=(
        Rule(
            label="haskell build",
            names=(".stack-work", "dist-newstyle"),
            beside=("stack.yaml", "*.cabal"),
            proof=replace(BY_FIRST_BYTES, layout=r".*/build/.*\.(?:dyn_|p_)?hi|stack\.sqlite3"),
            command="cabal build",
            command_by_lockfile=(("stack.yaml", "stack build"),),
        ),
    ),
)
