"""The recipe of a `node_modules`: the packages that are in it, and the commands that install them again."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any

from hygiene_tui.core.paths import join, matches_parts, name_of, relative, upwards
from hygiene_tui.core.saving import Recipe
from hygiene_tui.core.tools.node import MANAGERS, MANIFEST, RECORDS
from hygiene_tui.system.host import read_bytes, read_text
from hygiene_tui.system.recipes.files import LONGEST, list_at, matching, read_table, table_at

Command = tuple[str, ...]

PROGRAMS = ("npm", "pnpm", "yarn", "bun")
_STAGES = ("preinstall", "install", "postinstall")
_STORES = (".pnpm", ".bun", ".store")
_PRODUCTION = {"npm": "--omit=dev", "pnpm": "--prod", "yarn": "--production", "bun": "--production"}
_PNPM_BY_FORMAT = {"5.3": "6", "5.4": "7", "6.0": "8"}
_YARN_BY_FORMAT = {"4": "2", "5": "3", "6": "3"}
_HOISTED = "--config.node-linker=hoisted"
_LAST_WITH_SHRINKWRAP = "11"


def recipe(top: str, program: str, project: str, inputs: tuple[str, ...] = ()) -> Recipe:
    """Return what installs the packages again. It runs no script, and writes no lockfile."""
    lockfile = lockfile_of(program, project)
    version = _major_version(program, project, lockfile)
    options = ["--ignore-scripts"]
    if _lacks_dev_packages(project):
        options.append(_PRODUCTION[program])
    commands: list[Command]
    fallback: list[Command] = []
    if program == "npm":
        commands, fallback = _npm_commands(project, lockfile, options)
    elif program == "pnpm":
        if _pnpm_setting(project, "nodeLinker") == "hoisted":
            options.append(_HOISTED)
        commands = [("pnpm", "install", "--frozen-lockfile" if lockfile else "--no-lockfile", *options)]
    elif program == "bun":
        linker = "isolated" if _has_bun_store(top, project) else "hoisted"
        commands = [("bun", "install", "--no-save", f"--linker={linker}", *options)]
    elif version == "1":
        commands = [("yarn", "install", "--pure-lockfile", "--non-interactive", *options)]
    else:
        commands = [
            ("yarn", "install", "--immutable", "--skip-builds" if version == "2" else "--mode=skip-build")
        ]
    packages = installed(top)
    made = [
        name for folder in packages if _install_scripts(join(top, folder)) for name in _files(top, folder)
    ]
    return Recipe(
        top,
        project,
        tuple(commands),
        RECORDS,
        inputs,
        tuple(fallback),
        is_empty=not packages,
        packages=packages | dict.fromkeys((*made, *matching(top, ["*.zip"])), ""),
        tool=program,
        version=version,
        lock_sha256=lock_sha256(program, project),
    )


def installed(top: str) -> dict[str, str]:
    """Return each package's version, by its folder."""
    manifests = ((folder, read_table(f"{top}/{folder}/{MANIFEST}")) for folder in _package_folders(top))
    return {folder: str(manifest.get("version") or "?") for folder, manifest in manifests if manifest}


def owners(packages: Collection[str]) -> Callable[[str], str]:
    """Return a function from a file's name to the nearest of the package folders around it."""
    return lambda name: next((folder for folder in upwards(name) if folder in packages), "")


def lockfile_of(program: str, project: str) -> str:
    names = (name for manager in MANAGERS if manager.program == program for name in manager.lockfiles)
    return next((path for name in names if os.path.exists(path := join(project, name))), "")


def lock_sha256(program: str, project: str) -> str:
    import hashlib

    lockfile = lockfile_of(program, project)
    return hashlib.sha256(read_bytes(lockfile, LONGEST)).hexdigest() if lockfile else ""


def pinned_runner(recipe: Recipe) -> Command:
    """Return what runs the recipe's manager at its major version."""
    package = "@yarnpkg/cli-dist" if recipe.tool == "yarn" and recipe.version != "1" else recipe.tool
    return ("npx", "--yes", f"--package={package}@{recipe.version}", "--", recipe.tool)


def script_commands(recipe: Recipe, missing: Collection[str]) -> Iterator[Command]:
    """Yield the install scripts of the packages that lack these files, and of no other."""
    packages = installed(recipe.path)
    for folder in sorted(set(map(owners(packages), missing)) - {""}):
        path = join(recipe.path, folder)
        if packages[folder] != recipe.packages.get(folder):
            continue
        for stage in _install_scripts(path):
            if recipe.tool == "bun":
                yield ("bun", "run", f"--cwd={path}", stage)
            else:  # the option leaves out the stages before and after this one
                yield ("npm", "run", f"--prefix={path}", "--ignore-scripts", stage)


def with_scripts(top: str) -> list[str]:
    return [folder for folder in installed(top) if _install_scripts(join(top, folder))]


def workspace_folders(project: str) -> list[str]:
    """Return each `node_modules` that an install in the project writes to, and that holds more than links."""
    globs, found = _member_globs(project), [join(project, "node_modules")]
    if globs:
        for folder, inside, _ in os.walk(project):
            if folder != project and any(matches_parts(relative(folder, project), glob) for glob in globs):
                found.append(join(folder, "node_modules"))
            inside[:] = (name for name in inside if name != "node_modules" and not name.startswith("."))
    return [folder for folder in found if any(_files(folder, "."))]


def workspace_around(folder: str) -> str:
    """Return the top of the workspace that the folder is a member of, or an empty string."""
    for project in upwards(folder):
        globs = _member_globs(project) if project != folder else ()
        if any(matches_parts(relative(folder, project), glob) for glob in globs):
            return project
        if os.path.lexists(f"{project}/.git"):
            break
    return ""


def gentle_commands(recipe: Recipe, others: Collection[str]) -> tuple[Command, ...] | None:
    """Return an install that leaves the packages in the workspace's `others` alone; None if there is none."""
    project, program = recipe.folder, recipe.tool or recipe.commands[0][0]
    if program == "npm":  # it removes or replaces only what differs from the lockfile
        locked = table_at(read_table(lockfile_of("npm", project)), "packages")
        for top in others:
            versions = installed(top)
            for folder in _package_folders(top):
                wanted = table_at(locked, relative(join(top, folder), project)).get("version")
                if not wanted or versions.get(folder) != wanted:
                    return None
        return tuple(
            ("npm", "install", "--no-save", *command[2:]) if command[:2] == ("npm", "ci") else command
            for command in recipe.commands
        )
    if not recipe.lock_sha256 or recipe.lock_sha256 != lock_sha256(program, project):
        return None
    # Where the top folder is gone, all but pnpm's links are written afresh. Yarn 1 copies everything always.
    has_top = join(project, "node_modules") in others
    if program == "yarn":
        leaves_others_alone = has_top and os.path.exists(f"{project}/node_modules/.yarn-state.yml")
    elif program == "bun":
        leaves_others_alone = has_top and _agree_with_bun(project, others)
    else:
        leaves_others_alone = has_top or _HOISTED not in recipe.commands[0]
    return recipe.commands if leaves_others_alone else None


def _member_globs(project: str) -> list[str]:
    manifest = read_table(join(project, MANIFEST))
    patterns = list_at(manifest, "workspaces") or list_at(table_at(manifest, "workspaces"), "packages")
    if listed := re.search(r"(?ms)^packages:(.*?)(?=^\w|\Z)", read_text(f"{project}/pnpm-workspace.yaml")):
        patterns += re.findall(r"""[\w.*@!][^\s'",\]]*""", listed[1])
    return [os.path.normpath(re.sub(r"\*\*.*", "**", str(pattern))) for pattern in patterns]


def _has_bun_store(top: str, project: str) -> bool:
    """A member's links still lead there when the store has gone."""
    targets = (os.path.realpath(join(top, name)) for name in matching(top, ("*", "@*/*")))
    return os.path.isdir(f"{project}/node_modules/.bun") or any(
        "/node_modules/.bun/" in path for path in targets
    )


def _agree_with_bun(project: str, folders: Collection[str]) -> bool:
    """bun replaces a package that has another version than the lockfile's."""
    locked = read_text(f"{project}/bun.lock", LONGEST)
    manifests = (read_table(f"{top}/{name}/{MANIFEST}") for top in folders for name in _package_folders(top))
    return all(f'"{manifest.get("name")}@{manifest.get("version")}"' in locked for manifest in manifests)


def _package_folders(top: str) -> Iterator[str]:
    """Yield the real folders in which packages lie, at any depth, relative to `top`."""
    is_unplugged = name_of(top) == "unplugged"
    waiting = [f"{path}/node_modules" for path in _folders_in(top)] if is_unplugged else [top]
    while waiting:
        for path in _folders_in(waiting.pop()):
            name = name_of(path)
            if name.startswith("@"):
                waiting.append(path)
            elif name in _STORES:
                waiting += (f"{entry}/node_modules" for entry in _folders_in(path))
            elif not name.startswith("."):
                yield relative(path, top)
                waiting.append(f"{path}/node_modules")


def _folders_in(folder: str) -> list[str]:
    with suppress(OSError), os.scandir(folder) as entries:
        return sorted(entry.path for entry in entries if entry.is_dir(follow_symlinks=False))
    return []


def _files(top: str, package: str) -> Iterator[str]:
    """Yield a package's own files, relative to `top`."""
    for folder, inside, names in os.walk(join(top, package)):
        inside[:] = (name for name in inside if name not in (".bin", "__pycache__"))
        if package != "." and "node_modules" in inside:
            inside.remove("node_modules")
        yield from (relative(path, top) for name in names if not os.path.islink(path := join(folder, name)))


def _install_scripts(package: str) -> list[str]:
    if b'install"' not in read_bytes(join(package, MANIFEST)):  # spares parsing nearly every manifest again
        return ["install"] if os.path.exists(f"{package}/binding.gyp") else []
    scripts = set(table_at(read_table(join(package, MANIFEST)), "scripts"))
    if os.path.exists(f"{package}/binding.gyp"):
        scripts.add("install")
    return [stage for stage in _STAGES if stage in scripts]


def _major_version(program: str, project: str, lockfile: str) -> str:
    declared = str(read_table(join(project, MANIFEST)).get("packageManager"))
    used = _pnpm_setting(project, "packageManager") if program == "pnpm" else ""
    if named := re.search(rf"\b{program}@(\d+)", f"{used} {declared}"):
        return named[1]
    head = read_text(lockfile, 1000)
    if program == "yarn":
        found = re.search(r"__metadata:\s+version: (\d+)", head)
        return _YARN_BY_FORMAT.get(found[1], "4") if found else "1"
    if program == "pnpm" and (found := re.search(r"lockfileVersion: '?([\d.]+)", head)):
        return _PNPM_BY_FORMAT.get(found[1], "")
    return _LAST_WITH_SHRINKWRAP if lockfile.endswith("shrinkwrap.json") else ""


def _pnpm_setting(project: str, key: str) -> str:
    found = re.search(
        rf'\b{key}"?: "?([^\s",]+)', read_text(f"{project}/node_modules/.modules.yaml", LONGEST)
    )
    return found[1] if found else ""


def _lacks_dev_packages(project: str) -> bool:
    """Whether the install was for production: some of the project's packages for development never came."""
    manifest = read_table(join(project, MANIFEST))

    def present(kind: str) -> list[bool]:
        return [os.path.lexists(f"{project}/node_modules/{name}") for name in table_at(manifest, kind)]

    for_development = present("devDependencies")
    is_mostly_absent = for_development.count(False) > for_development.count(True)
    return is_mostly_absent and any(present("dependencies")) and all(present("dependencies"))


def _npm_commands(project: str, lockfile: str, options: list[str]) -> tuple[list[Command], list[Command]]:
    """Return the commands and their fallback. Both ask for the packages that were added by hand too."""
    present, locked = _specs(f"{project}/node_modules/.package-lock.json"), _specs(lockfile)
    extra = [f"{name}@{spec}" for name, spec in present.items() if locked.get(name) != spec]
    add = ("npm", "install", "--no-save", "--prefix=.", *options)
    commands = [("npm", "ci", *options)] if lockfile else []
    if extra or not lockfile:
        commands.append((*add, "--", *extra))
    if lockfile.endswith("shrinkwrap.json"):  # which npm 12 ignores
        extra = [f"{name}@{spec}" for name, spec in present.items()]
    # `npm ci` refuses a lockfile that is behind `package.json`, or that was made with this option.
    return commands, [(*add, "--legacy-peer-deps", "--", *extra)]


def _specs(lockfile: str) -> dict[str, str]:
    """Return what to ask npm for, by the name of each package at the top. Links are saved, not installed."""
    specs = {}
    for key, package in table_at(read_table(lockfile), "packages").items():
        name = key.removeprefix("node_modules/")
        if name != key and "node_modules/" not in name and not table_at(package).get("link"):
            specs[name] = _spec(name, table_at(package))
    return specs


def _spec(name: str, package: Mapping[str, Any]) -> str:
    source, version = str(package.get("resolved", "")), str(package.get("version", "*"))
    if source and "/-/" not in source:  # not from a registry
        return source
    return version if package.get("name", name) == name else f"npm:{package['name']}@{version}"
