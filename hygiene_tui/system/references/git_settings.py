"""What a repository's hooks and git's settings name."""

import os

from hygiene_tui.core.facts.references import Link
from hygiene_tui.core.paths import parent
from hygiene_tui.system.references import settings
from hygiene_tui.system.references.search import Search

_MOST_INCLUDES = 20


def search_hooks(search: Search, folder: str, checkout: str) -> None:
    search.link(folder)
    for each in search.entries(folder):
        if not each.name.endswith(".sample"):
            search.link(each.path)
            search.file(each.path, checkout)


def search_git_config(search: Search, file: str, checkout: str, source: str = "") -> None:
    """Search the file, those that it includes, and the hooks that they name. Git runs in `checkout`."""
    source, files = source or file, [file]
    for each in files:
        for name, value in settings.git_settings(search.read(each)):
            search.text(source, value, checkout)
            path = search.home + value[1:] if value.startswith("~/") else value
            if name == "hookspath":
                hooks = os.path.join(checkout, path)
                search_hooks(search, hooks, checkout)
                for hook in search.entries(hooks):
                    search.add(Link(source, hook.path, is_mention=True))
            elif name == "path" and len(files) < _MOST_INCLUDES:
                files.append(os.path.join(parent(each), path))
                search.add(Link(source, files[-1], is_mention=True))
