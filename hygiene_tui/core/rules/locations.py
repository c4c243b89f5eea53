"""Recognise from a path that it is part of an installed program, a source tree or a repository's store."""

import re

from hygiene_tui.core.paths import parent, relative
from hygiene_tui.core.tools.agents import AGENT_DOT_FOLDERS
from hygiene_tui.core.tools.ecosystem import ContentType, Rule

# Each store, and the files in it that name what it tracks.
TRACKED_NAMES_IN = {
    ".hg": "/dirstate*",
    ".jj": "/working_copy/tree_state",
    ".svn": "/wc.db",
    ".sl": "/treestate/*",
    ".bzr": "/checkout/dirstate",
    "_darcs": "/index",
    ".pijul": "/pristine/db",
    ".fslckout": "",
}
OTHER_VCS = frozenset(TRACKED_NAMES_IN)
VCS_STORES = OTHER_VCS | {".git"}
SOURCE_FOLDERS = frozenset(
    (
        *("src", "source", "sources", "lib", "include", "pkg", "internal", "cmd", "scripts"),
        *("pages", "routes", "components", "views", "templates", "content", "assets"),
        *("doc", "docs", "documentation", "test", "tests", "spec", "fixtures", "testdata", "examples"),
    )
)
# A quick test by name for the folders that `is_in_program` can match.
PROGRAM_FOLDERS = frozenset(
    (
        "extensions",
        "plugins",
        "skills",
        "global",
        "installs",
        "venvs",
        "tools",
        "Contents",
        "versions",
        "lazy",
    )
)

_INSTALLED_IN_HOME = (PROGRAM_FOLDERS - {"tools"}) | {"local", "pkg", "marketplaces"}
_NUMBERED = re.compile(r"\d\.\d")  # as a version of a program is
_ENVIRONMENTS = (ContentType.PYTHON_PACKAGES, ContentType.CONDA_PACKAGES)

_GLOBAL_PACKAGES = re.compile(r"/(?:lib|lib64|share|libexec)/node_modules(?:/|$)")
_PACKAGES = re.compile(r"/(?:site-packages|dist-packages|node_modules)/")
_PROGRAM = re.compile(
    r"/\.(?:vscode|cursor|windsurf|vscodium)[^/]*/(?:extensions|bin|cli)/"
    r"|/(?:resources/app|app\.asar\.unpacked)/node_modules/"
    r"|/(?:\.nvm|\.volta|\.asdf|\.pyenv|\.rustup|\.bun/install/global|(?:yarn|pnpm)/global|mise/installs)/"
    r"|/(?:_work/_(?:tool|actions)|hostedtoolcache)/"
    r"|/(?:pipx/venvs|uv/tools|plugins/cache|[^/]+\.app/Contents)/"
    rf"|/(?:{'|'.join(map(re.escape, AGENT_DOT_FOLDERS))})/(?:plugins|skills|extensions|local)/"
    r"|/(?:\.config/opencode|\.obsidian/plugins|nvim/(?:mason|lazy))/"
)
# Only names that say an agent made them: `init` declares them, which lets a purge delete unattended.
TASK_ROOTS = (
    *("agent-output", "agent-outputs", "agent-runs", "agent-tasks", "agent-work"),
    *("codex-output", "claude-output", "eval-runs"),
)
_CODE_FOLDERS = frozenset(("code", "src", "projects", "repos", "dev", "developer", "git", "workspace"))
_THROWAWAY = re.compile(
    r"scratch|te?mp|(?:agents?|claude|codex)[-_](?:outputs?|runs|tasks|scratch|te?mp)", re.IGNORECASE
)


def is_in_program(path: str) -> bool:
    """Whether the path is, or lies in, a folder of installed programs or plugins."""
    return bool(_PROGRAM.search(f"{path}/"))


def is_global_package(path: str, rule: Rule | None = None) -> bool:
    """Whether the path is in a global `lib/node_modules`. A project called `lib` has a manifest."""
    return bool(_GLOBAL_PACKAGES.search(path)) and not (rule and rule.beside)


def is_installed(path: str, rule: Rule | None = None) -> bool:
    """Whether the path is part of a program or package that no project command rebuilds."""
    return is_in_program(path) or is_global_package(path, rule) or bool(_PACKAGES.search(path))


def is_build_in_home(path: str, rule: Rule | None, home: str) -> bool:
    """Whether scratch in an agent tool's home is build output. A tool may run from packages there."""
    if not rule or rule.holds_dependencies or rule.needs_opt_in or rule.proof.contents in _ENVIRONMENTS:
        return False
    is_a_guess = rule.has_common_name or rule.review_reason or not (rule.names or rule.holds)
    if is_a_guess or path.endswith("/__pycache__") or is_installed(path, rule):
        return False
    folders = relative(parent(path), home).split("/") if parent(path) != home else []
    return not any(name in _INSTALLED_IN_HOME or _NUMBERED.search(name) for name in folders)


def is_in_vcs_store(path: str) -> bool:
    return not VCS_STORES.isdisjoint(path.split("/"))


def is_in_source_tree(path_in_project: str) -> bool:
    return not SOURCE_FOLDERS.isdisjoint(path_in_project.lower().split("/")[:-1])


def is_named_for_code(name: str) -> bool:
    return name.lower() in _CODE_FOLDERS


def is_throwaway(name: str) -> bool:
    """Whether a folder's name, such as `tmp` or `agent-runs`, says that nothing in it is meant to last."""
    return name in TASK_ROOTS or bool(_THROWAWAY.fullmatch(name))
