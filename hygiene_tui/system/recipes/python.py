"""The recipe of a Python or conda environment: its packages, and the commands that install them again."""

import csv
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from hygiene_tui.core.paths import join, name_of, parent, upwards
from hygiene_tui.core.saving import Recipe
from hygiene_tui.system.host import read_text
from hygiene_tui.system.proof.python_packages import (
    Distribution,
    base_interpreter,
    distributions,
    venv_settings,
)
from hygiene_tui.system.recipes.files import LONGEST, list_at, matching, read_table, table_at

Command = tuple[str, ...]

CONDA_PROGRAMS = ("micromamba", "mamba", "conda")
SEEDS = ("setuptools", "pip")  # a new environment may have these already
TOX_RECORD = ".tox-info.json"
_DIST_INFO = "lib/*/site-packages/*.dist-info"
_RECORDS = ("pyvenv.cfg", "bin/python*", TOX_RECORD, f"{_DIST_INFO}/*", "conda-meta/*")
_INDEX_OPTION = re.compile(
    r"^\s*(--(?:extra-)?index-url|--find-links|--trusted-host|-[if])[ =]+(\S+)", re.MULTILINE
)
_LONG_OPTIONS = {"-i": "--index-url", "-f": "--find-links"}


def recipe(top: str, walk: float) -> Recipe:
    """Return what makes the environment again, with the same interpreter and the same packages."""
    settings, python, project = venv_settings(top), f"{top}/bin/python", _project_of(top)
    interpreter, found, packages = base_interpreter(settings), distributions(top, walk), installed(top)
    make: Command = (interpreter, "-m", "venv")
    installer: Command = (python, "-m", "pip", "install")
    tidy: list[Command] = []
    if "uv" in settings:
        make = ("uv", "venv", "--allow-existing", "--python", interpreter)
        installer = ("uv", "pip", "install", "--python", python)
    elif unwanted := [name for name in SEEDS if name not in packages]:
        tidy = [(python, "-m", "pip", "uninstall", "--yes", *unwanted)]
    maker, is_virtualenv, _ = settings.get("command", "").partition(" -m virtualenv ")
    if is_virtualenv:  # it has its own pip, which a private index may lack
        make = (maker, "-m", "virtualenv", "--python", interpreter)
    if settings.get("include-system-site-packages") == "true":
        make += ("--system-site-packages",)
    # Poetry links its project by itself, where pip would build it and leave files in the checkout.
    own = [package for package in found if package.is_editable and _is_poetrys_own(package, project)]
    others = [package for package in found if package not in own]
    links = [("env", f"VIRTUAL_ENV={top}", "poetry", "install", "--only-root")] if own else []
    return Recipe(
        top,
        project,
        ((*make, top), *_installs(installer, others, project), *tidy, *links),
        _RECORDS,
        _origins(found),
        _own_install(top, project),
        is_empty=not packages,
        packages=packages,
        tool="python",
        requests=_requests(found),
    )


def conda_recipe(top: str, walk: float) -> Recipe:
    """Return pixi's install, or else one of exactly the packages that `conda-meta` lists."""
    project, packages = _project_of(top), installed(top)
    found = distributions(top, walk)
    foreign = [package for package in found if "pixi" not in read_text(f"{package.folder}/INSTALLER")]
    make: Command = ("pixi", "install", "--frozen", f"--environment={name_of(top)}")
    if not parent(top).endswith("/.pixi/envs"):
        records = (read_table(join(top, name)) for name in matching(top, ["conda-meta/*.json"]))
        # A channel's token lies in the path. The tool adds it again, from its own settings.
        addresses = [re.sub(r"/t/[^/]+/", "/", str(record["url"])) for record in records if "url" in record]
        used = re.search(r"# cmd: \S*?(micromamba|mamba|conda)\s", read_text(f"{top}/conda-meta/history"))
        make = (used[1] if used else "conda", "create", "--yes", "--prefix", top, *addresses)
    installs = _installs((f"{top}/bin/python", "-m", "pip", "install"), foreign, project)
    return Recipe(
        top,
        project,
        (make, *installs),
        _RECORDS,
        _origins(foreign),
        is_empty=not packages,
        packages=packages,
        tool="conda",
        requests=_requests(foreign),
    )


def installed(top: str) -> dict[str, str]:
    """Return each package's version, by its name."""
    return {name: version for name, version, _ in _listed(top)}


def files_of(top: str) -> dict[str, list[str]]:
    """Return the files that each package's record lists, relative to `top`, without bytecode."""
    found: dict[str, list[str]] = {}
    for name, _, record in _listed(top):
        files = []
        if record.endswith(".json"):
            files = [record, *map(str, list_at(read_table(join(top, record)), "files"))]
        else:
            with suppress(csv.Error):
                rows = csv.reader(read_text(f"{top}/{record}/RECORD", LONGEST).splitlines())
                files = [os.path.normpath(join(parent(record), row[0])) for row in rows if row]
            files += (f"{record}/METADATA", f"{record}/RECORD")
        found[name] = [file for file in files if not file.endswith(".pyc")]
    return found


def without_virtualenv(command: Command) -> Command:
    """Return what makes the environment if the Python that had virtualenv is gone; else nothing."""
    return (
        (command[4], "-m", "venv", *command[5:]) if command[1:4] == ("-m", "virtualenv", "--python") else ()
    )


def is_of_test_runner(top: str) -> bool:
    return name_of(parent(top)) in (".tox", ".nox")


def needs_frame(saved: str) -> bool:
    """Whether a folder with no packages should still be an environment.

    uv refuses one that is not. The other tools make it themselves, and would take one with no pip for whole.
    """
    return "uv" in venv_settings(saved)


def name_in(dist_info: str) -> str:
    return _normalised(name_of(dist_info).partition("-")[0])


def requirement_files(project: str) -> list[str]:
    patterns = ("*requirements*.txt", "*requirements*.in", "requirements/*.txt")
    return [join(project, name) for name in matching(project, patterns)]


def index_addresses(project: str) -> set[str]:
    """Return the address of each index that the project's requirements files and lockfiles name."""
    texts = map(read_text, requirement_files(project))
    named = {value for text in texts for _, value in _INDEX_OPTION.findall(text)}
    return named | {option.partition("=")[2] for (option,) in _locked_indexes(project, is_uv=False).values()}


def _listed(top: str) -> Iterator[tuple[str, str, str]]:
    """Yield the name, the version and the record of each package. conda's own come last."""
    for folder in matching(top, [_DIST_INFO]):
        if not os.path.islink(join(top, parent(parent(folder)))):  # conda links `python3.1` to `python3.12`
            yield name_in(folder), name_of(folder).removesuffix(".dist-info").partition("-")[2] or "?", folder
    for file in matching(top, ["conda-meta/*-*-*.json"]):
        name, version, build = name_of(file).removesuffix(".json").rsplit("-", 2)
        yield f"conda:{name}", f"{version}-{build}", file


def _normalised(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _project_of(top: str) -> str:
    return next(
        (parent(path) for path in upwards(top) if name_of(path) in (".tox", ".nox", ".pixi")), parent(top)
    )


def _is_poetrys_own(package: Distribution, project: str) -> bool:
    return package.origin == project and read_text(f"{package.folder}/INSTALLER").lower().startswith("poetry")


def _origins(found: Sequence[Distribution]) -> tuple[str, ...]:
    return tuple(package.origin for package in found if package.origin and not package.is_built_here)


def _requests(found: Sequence[Distribution]) -> dict[str, str]:
    """Return the name of the package that each word asks for."""
    return {
        f"{'--editable=' if package.is_editable else ''}{package.request[-1]}": name_in(package.folder)
        for package in found
    }


def _installs(installer: Command, found: Sequence[Distribution], project: str) -> Iterator[Command]:
    """Yield one install for each index, so that no package is asked of an index that is not its own."""
    usual = _usual_indexes(project, {name_in(package.folder) for package in found})
    locked = _locked_indexes(project, is_uv=installer[0] == "uv")
    groups: dict[tuple[bool, Command], list[str]] = {}
    for word, name in _requests(found).items():
        groups.setdefault((name in SEEDS, locked.get(name, usual)), []).append(word)
    for (_, index), wanted in sorted(groups.items()):
        yield (*installer, "--no-deps", *index, *wanted)


def _usual_indexes(project: str, present: set[str]) -> Command:
    """Return the options of `requirements.txt`, and of any other such file whose packages are installed."""
    options: list[str] = []
    for path in sorted(requirement_files(project), key=lambda path: name_of(path) != "requirements.txt"):
        text = read_text(path)
        names = {_normalised(name) for name in re.findall(r"(?m)^(\w[\w.-]*)[^;\n]*$", text)}
        if name_of(path) != "requirements.txt" and not names <= present:
            continue
        for option, value in _INDEX_OPTION.findall(text):
            option = _LONG_OPTIONS.get(option, option)
            if option == "--index-url" and any(word.startswith("--index-url=") for word in options):
                option = "--extra-index-url"
            options.append(f"{option}={value}")
    return tuple(dict.fromkeys(options))


def _locked_indexes(project: str, is_uv: bool) -> Mapping[str, Command]:
    """Return the option for each package that uv's or Poetry's lockfile takes from an index of its own."""
    declared = list_at(table_at(read_table(f"{project}/pyproject.toml"), "tool", "uv"), "index")
    names = {str(index.get("url")).rstrip("/"): index.get("name") for index in map(table_at, declared)}
    found = {}
    for lockfile in ("poetry.lock", "uv.lock"):
        for package in map(table_at, list_at(read_table(join(project, lockfile)), "package")):
            source = table_at(package, "source")
            index = str(
                source.get("url", "") if source.get("type") == "legacy" else source.get("registry", "")
            )
            if not index or re.match(r"https://pypi\.", index):
                continue
            if "://" not in index:
                option = f"--find-links={index}"
            elif is_uv:  # it finds the login by the index's name
                name = names.get(index.rstrip("/"))
                option = f"--index={name}={index}" if name else f"--index={index}"
            else:
                option = f"--index-url={index}"
            found[_normalised(str(package.get("name")))] = (option,)
    return found


def _own_install(top: str, project: str) -> tuple[Command, ...]:
    """Return the project's own install, which alone knows the logins that its tool keeps."""
    if top == f"{project}/.venv" and os.path.exists(f"{project}/uv.lock"):
        return (("uv", "sync", "--frozen", "--inexact", "--no-install-workspace", f"--python={top}"),)
    if top == f"{project}/.venv" and os.path.exists(f"{project}/poetry.lock"):
        return (("env", f"VIRTUAL_ENV={top}", "poetry", "install", "--no-root", "--no-interaction"),)
    return ()
