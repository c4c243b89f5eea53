"""The recipe of Cargo's `target`, in both of its layouts."""

import os
import re
from collections.abc import Iterator

from hygiene_tui.core.paths import join, parent
from hygiene_tui.core.saving import Recipe
from hygiene_tui.system.host import read_text
from hygiene_tui.system.recipes.files import list_at, matching, read_table, table_at

_UNITS = (".fingerprint/*", "build/*/*/fingerprint")
_RECORDS = (
    ".rustc_info.json",
    *(f"{profile}/{name}" for profile in ("*", "*/*") for name in ("*.d", *(f"{unit}/*" for unit in _UNITS))),
)
_PROFILES = {"debug": (), "release": ("--release",)}


def recipe(target: str, command: str) -> Recipe:
    """Return a build for each profile and platform that the folder holds, with the features last used."""
    project, builds, products = parent(target), [], list[str]()
    members = _members(project)
    for folder in _profile_folders(target) or ["debug"]:
        platform, _, profile = folder.rpartition("/")
        builds.append(
            (
                *command.split(),
                *_PROFILES.get(profile, (f"--profile={profile}",)),
                *([f"--target={platform}"] if platform else []),
                *_selection(join(target, folder), members),
            )
        )
        products += (f"{folder}/{name}" for name in _products(join(target, folder)))
    packages = dict.fromkeys(products, "")
    return Recipe(target, project, tuple(builds), _RECORDS, packages=packages, tool="cargo", top=target)


def _profile_folders(target: str) -> list[str]:
    units = matching(target, (f"{profile}/{unit}" for profile in ("*", "*/*") for unit in _UNITS))
    folders = {re.sub(r"/(?:\.fingerprint/[^/]+|build/[^/]+/[^/]+/fingerprint)$", "", unit) for unit in units}
    # An editor's own builds lie in a folder that is no platform's.
    return sorted(
        folder for folder in folders if "/" not in folder or re.match(r"\w+-[\w.-]*(?<!analyzer)/", folder)
    )


def _products(profile: str) -> Iterator[str]:
    """Cargo writes a `.d` file beside each."""
    for name in matching(profile, ["*"]):
        stem, ending = os.path.splitext(name)
        if ending in ("", ".rlib", ".so", ".dylib", ".a", ".wasm") and os.path.exists(f"{profile}/{stem}.d"):
            yield name


def _members(project: str) -> list[str]:
    """Return the names of the project's own packages."""
    patterns = list_at(table_at(read_table(f"{project}/Cargo.toml"), "workspace"), "members")
    manifests = matching(project, ["Cargo.toml", *(f"{pattern}/Cargo.toml" for pattern in patterns)])
    names = (table_at(read_table(join(project, name)), "package").get("name") for name in manifests)
    return sorted({str(name) for name in names if name})


def _selection(profile: str, members: list[str]) -> list[str]:
    """Return the options that choose the members that were built, and their features."""
    chosen, features, has_defaults = [], list[str](), True
    for member in members:
        units = (f".fingerprint/{member}-{'?' * 16}", f"build/{member}/*/fingerprint")
        found = matching(profile, (f"{unit}/{kind}-*.json" for unit in units for kind in ("bin", "lib")))
        if not found:
            continue
        newest = max((join(profile, name) for name in found), key=lambda path: os.lstat(path).st_mtime)
        lists = dict(re.findall(r'"((?:declared_)?features)":"\[(.*?)\]"', read_text(newest)))
        used, declared = (
            re.findall(r"[\w+.-]+", lists.get(key, "")) for key in ("features", "declared_features")
        )
        has_defaults &= "default" in used or "default" not in declared
        features += (f"{member}/{name}" if len(members) > 1 else name for name in used)
        chosen.append(f"--package={member}")
    if has_defaults:
        features = [name for name in features if name.rpartition("/")[2] != "default"]
    return [
        *(chosen if len(members) > 1 else []),
        *([] if has_defaults else ["--no-default-features"]),
        *([f"--features={','.join(features)}"] if features else []),
    ]
