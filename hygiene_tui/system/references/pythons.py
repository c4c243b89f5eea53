"""Search the Pythons outside any project for editable installs, and search Jupyter's kernels."""

import os
import re
from collections.abc import Iterable, Iterator

from hygiene_tui.core.config.values import Places
from hygiene_tui.core.paths import join, name_of, parent
from hygiene_tui.system.references import parsing
from hygiene_tui.system.references.projects import search_environment
from hygiene_tui.system.references.search import Search

# A scheduled job has a short PATH. This names the folders of the person's own that lead to a Python.
MORE_PATH = "HYGIENE_PYTHON_FOLDERS"

# The variable that moves a tool's folder, where that is otherwise, and the environments in it.
_TOOLS = (
    ("PYTHONUSERBASE", ("{home}/.local",), "."),
    ("PYENV_ROOT", ("{home}/.pyenv",), "versions/*"),
    ("MISE_DATA_DIR", ("{data}/mise",), "installs/python/*"),
    ("ASDF_DATA_DIR", ("{home}/.asdf",), "installs/python/*"),
    ("UV_PYTHON_INSTALL_DIR", ("{data}/uv/python",), "*"),
    ("UV_TOOL_DIR", ("{data}/uv/tools",), "*"),
    ("PIPX_HOME", ("{data}/pipx", "{home}/.local/pipx"), "venvs/*"),
    ("WORKON_HOME", ("{home}/.virtualenvs",), "*"),
)
_BESIDE_SHIMS = ("versions/*", "installs/python/*")
_JUPYTER_VARIABLES = ("JUPYTER_PATH", "JUPYTER_DATA_DIR")
_JUPYTER_FOLDERS = (
    "{data}/jupyter",
    "{home}/.local/share/jupyter",
    "{home}/Library/Jupyter",
    "{home}/.ipython",
)
VARIABLES = (*(variable for variable, _, _ in _TOOLS), *_JUPYTER_VARIABLES)

_PYTHON = re.compile(r"(?:python|pypy)[\d.]*t?")
_NAMED_PYTHON = re.compile(rf"(?<![\w}})])/[^\s\"'=:]*/{_PYTHON.pattern}(?![^\s\"'])")
_SCRIPT_BYTES = 4096


def search_pythons(search: Search, places: Places, data: str, is_account: bool) -> None:
    """`data` is the XDG data folder. Unless the home is the account's, only the PATH leads outside it."""

    def placed(folders: Iterable[str]) -> list[str]:
        return [folder.format(home=places.home, data=data) for folder in folders]

    prefixes = search.matching(places.home, "Library/Python/*")
    if is_account:
        prefixes += ("/usr/local", "/usr")
    for variable, usual, pattern in _TOOLS:
        for folder in (*_named_by(places, variable), *placed(usual)):
            prefixes += search.matching(folder, pattern)
    for folder in _named_by(places, "PATH", MORE_PATH):
        prefixes += _prefixes_behind(search, folder)
    prefixes = _distinct(search, prefixes)
    shared = [join(prefix, "share/jupyter") for prefix in prefixes]
    for folder in (*_named_by(places, *_JUPYTER_VARIABLES), *placed(_JUPYTER_FOLDERS), *shared):
        for kernel in search.matching(folder, "kernels/*"):
            prefixes += _search_kernel(search, kernel)
    for prefix in _distinct(search, prefixes):
        search_environment(search, prefix)


def folders_with_python(search: Search, places: Places) -> list[str]:
    """Return the folders of the PATH that lead to a Python."""
    folders = dict.fromkeys(_named_by(places, "PATH", MORE_PATH))
    return [folder for folder in folders if any(_prefixes_behind(search, folder))]


def _prefixes_behind(search: Search, folder: str) -> Iterator[str]:
    """Yield the prefixes of the Pythons that a folder of the PATH holds, links to, or has shims for."""
    if name_of(folder) == "shims":
        for pattern in _BESIDE_SHIMS:
            yield from search.matching(parent(folder), pattern)
    for entry in search.entries(folder):
        if _PYTHON.fullmatch(entry.name):
            yield from _prefixes_of(search, join(folder, entry.name))


def _prefixes_of(search: Search, program: str) -> Iterator[str]:
    """Yield the prefix at each step of its links. A script leads on to the Pythons that it names."""
    text = search.read(program, _SCRIPT_BYTES) if search.steps_to(program) else ""
    started = _NAMED_PYTHON.findall(text) if text.startswith("#!") else []
    for path in (program, *started):
        yield from (
            parent(parent(step)) for step in search.steps_to(path) if _PYTHON.fullmatch(name_of(step))
        )


def _search_kernel(search: Search, folder: str) -> Iterator[str]:
    """Note what the kernel names, and yield the prefixes of its Python."""
    file = join(folder, "kernel.json")
    search.link(folder)
    search.link(file)
    search.file(file, folder)
    for value in parsing.text_of("kernel.json", os.fsencode(search.read(file))).splitlines():
        if value.startswith("/"):
            yield from _prefixes_of(search, value)


def _distinct(search: Search, prefixes: Iterable[str]) -> list[str]:
    return list(filter(None, dict.fromkeys(map(search.reach, prefixes))))


def _named_by(places: Places, *variables: str) -> list[str]:
    """Return the absolute folders that the variables list."""
    listed = (folder for variable in variables for folder in places.env.get(variable, "").split(":"))
    return [os.path.normpath(folder) for folder in map(os.path.expanduser, listed) if folder.startswith("/")]
