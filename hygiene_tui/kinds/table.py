"""The list of every kind of item. To add one, add its module and a line here."""

from typing import Any

from hygiene_tui.core.item import Item
from hygiene_tui.kinds.caches.kind import Caches
from hygiene_tui.kinds.clones import Clones
from hygiene_tui.kinds.containers import Containers
from hygiene_tui.kinds.files import Files
from hygiene_tui.kinds.kind import Kind
from hygiene_tui.kinds.shelves import Shelves
from hygiene_tui.kinds.worktrees import Worktrees

# A kind sees the items of those above it: a temp folder takes on the objections of its worktrees.
KINDS: tuple[Kind[Any], ...] = (
    Worktrees(),
    Files(),
    Clones(),
    Caches(),
    Containers(),
    Shelves(),
)
_BY_NAME = {kind.name: kind for kind in KINDS}


def kind_of(item: Item) -> Kind[Any]:
    """Return the item's kind. Raises KeyError for an unknown one, so that nothing goes by a default."""
    return _BY_NAME[item.kind]
