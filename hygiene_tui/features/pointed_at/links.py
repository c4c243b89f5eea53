"""Find the symbolic links that a deletion would leave dangling right beside it."""

import os
from collections.abc import Callable, Iterator

from hygiene_tui.core.paths import join, name_of, parent, rebased, upwards, within
from hygiene_tui.system.host import read_link
from hygiene_tui.system.path_aliases import real_unless_hung
from hygiene_tui.system.volumes import read_mounts

_MOST_HOPS = 40  # as the kernel's


def links_into(path: str) -> dict[str, list[str]]:
    """Return the links beside the path that lead to it or into it, each with what it needs there."""
    folder, real = parent(path), real_unless_hung(read_mounts())
    with os.scandir(folder) as entries:
        links = sorted(entry.path for entry in entries if entry.is_symlink())
    needs = {link: [hop for hop in route(link, folder, real) if within(hop, path)] for link in links}
    return {link: needed for link, needed in needs.items() if needed}


def route(link: str, folder: str, real: Callable[[str], str]) -> Iterator[str]:
    """Yield the links in the folder that this one leads through, and then where it ends or leaves."""
    path = link
    for _ in range(_MOST_HOPS):
        inside = [above for above in upwards(path) if within(above, folder)]
        hop = next(filter(os.path.islink, reversed(inside)), None)
        if hop is None:
            break
        yield hop
        target = os.path.normpath(os.path.join(parent(hop), read_link(hop)))
        if not within(target, folder):  # it may come back in by another name for the folder
            target = join(real(parent(target)), name_of(target))
        path = rebased(path, hop, target)
    yield path
