"""Catalogue entries that belong to no language: programs' versions, Homebrew, and worktrunk's trash."""

from dataclasses import replace

from hygiene_tui.core.tools.ecosystem import (
    BY_FIRST_BYTES,
    HEX,
    ONE_PACKAGE,
    Cache,
    Ecosystem,
    Proof,
    VersionPolicy,
    unpacked,
)

_SERVER = Cache(
    name="VS Code server",
    places=("~/.vscode-server*/bin",),
    holds=rf"(\w+-)?{HEX}{{40}}/",
    signs=("*/product.json", "*/server/product.json"),
    proof=ONE_PACKAGE,
    children=f"*{HEX * 8}",
    way_back="an editor of that version downloads it when it connects",
    expires=False,
    versions=VersionPolicy(keeps_latest=True),
)
_CLI_SERVER = replace(
    _SERVER,
    name="VS Code CLI server",
    places=("~/.vscode-server*/cli/servers", "~/.vscode/cli/servers"),
    proof=Proof(inner=unpacked("server")),
)

# It has no places: `kinds/caches/versions.py` finds these by their names.
OLD_VERSION = Cache(
    name="old version",
    places=(),
    holds=r".+",
    signs=(),
    proof=ONE_PACKAGE,
    children="*[0-9].[0-9]*",
    way_back="",
    caution="it looks like an old version of a program, but nothing is known to bring it back",
    expires=False,
    versions=VersionPolicy(keeps_latest=True),
)

INSTALLS = Ecosystem(
    name="installed programs",
    caches=(
        OLD_VERSION,
        Cache(
            name="Claude Code version",
            places=("$XDG_DATA_HOME/claude/versions", "~/.local/share/claude/versions"),
            holds=r"\d+\.\d+\.\d+",
            signs=("*.*.*",),
            proof=BY_FIRST_BYTES,
            children="[0-9]*[0-9]",
            way_back="`claude install VERSION` downloads it again",
            expires=False,
            versions=VersionPolicy(keeps_latest=True, locks="claude/locks/{version}[.#]*lock"),
        ),
        _SERVER,
        _CLI_SERVER,
        replace(
            _SERVER, name="Cursor server", places=("~/.cursor-server/bin", "~/.cursor-server/bin/linux-*")
        ),
        replace(_CLI_SERVER, name="Cursor CLI server", places=("~/.cursor-server/cli/servers",)),
        # Beside `downloads` lie the clones of formulae that are built from source.
        Cache(
            name="Homebrew downloads",
            places=("$HOMEBREW_CACHE/downloads", "%cache/Homebrew/downloads"),
            holds=rf"{HEX}{{64}}--[^/]+",
            signs=("*--*",),
            proof=Proof(layout=rf"{HEX}{{64}}--[^/]+"),
            expires=False,
        ),
    ),
)

# Git has forgotten these worktrees, so only the scratch in them has a proof.
WORKTREE_TRASH = Cache(
    name="removed worktree",
    places=("%git/wt/trash",),
    holds=r".+/",
    signs=(),
    children="*",
    caution="worktrunk began to delete this worktree, which may have held uncommitted files",
    expires=False,
)
WORKTRUNK = Ecosystem(name="worktrunk", caches=(WORKTREE_TRASH,))
