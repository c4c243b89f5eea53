"""Which downloaded versions of a program, such as a browser, a project's packages and lockfile name."""

import re

from hygiene_tui.core.facts.references import Link
from hygiene_tui.core.paths import join, name_of, parent
from hygiene_tui.core.tools.node import NODE
from hygiene_tui.system.references.search import Search


def search_versions(search: Search, path: str) -> None:
    """Search a `node_modules` or a Node lockfile. Nothing is read unless some version is on the disk."""
    for versions, folders in search.versions.items():
        files = [path] if name_of(path) in NODE.lockfiles else []
        if name_of(path) == "node_modules":
            holders = [path, f"{path}/.pnpm/node_modules"]
            if parent(path).endswith("/lib"):  # each global package has its own
                holders += search.matching(path, "*/node_modules") + search.matching(
                    path, "@*/*/node_modules"
                )
            files = [
                join(holder, f"{versions.package}/{name}") for holder in holders for name in versions.files
            ]
        for file in files:
            named = set(re.findall(versions.pattern, search.read(file, 10**8)))
            for folder in folders:
                if name_of(folder).rpartition("-")[2] in named:
                    search.add(Link(file, folder, is_dependency=True))
