"""The interface that each kind of item implements: find its roots, read, judge, and name removal steps."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from hygiene_tui.core.config.values import Config, Places
from hygiene_tui.core.facts.mounts import Mounts
from hygiene_tui.core.facts.walk import UnitFacts
from hygiene_tui.core.facts.world import AS_CONFIGURED, AgeLimit
from hygiene_tui.core.item import Item
from hygiene_tui.core.policy.unit import IndexedUnit
from hygiene_tui.core.roots import Root
from hygiene_tui.core.steps import Step

OwnFacts = TypeVar("OwnFacts")


@dataclass(frozen=True, slots=True, kw_only=True)
class ReadRequest:
    walked: UnitFacts  # what the walk and git found; empty for a `service` root
    places: Places
    config: Config
    mounts: Mounts
    now: float
    checkouts: Sequence[str] = ()  # the main checkouts that discovery found, in or outside the roots
    only: str | None = None  # in a recheck, the path of the one item that matters


class Kind(ABC, Generic[OwnFacts]):
    """A kind reads facts, judges them, names the steps that remove an item, and describes it.

    The engine asks every kind about every scan unit, for a scan and again just before an item goes.
    """

    name: str  # also its module, and `kind` in JSON

    def roots(
        self, places: Places, config: Config, discovers: bool, age_limit: AgeLimit = AS_CONFIGURED
    ) -> Iterable[Root]:
        """Return the roots that it needs besides the declared ones. `discovers` is False under `--config`."""
        return ()

    def read(self, request: ReadRequest) -> OwnFacts | None:
        """Return what it needs to know beyond the walk, as a frozen value. It must change nothing in a root.

        For a `service` root it may raise HygieneError. Elsewhere a failure must become an objection.
        """
        return None

    @abstractmethod
    def judge(self, unit: IndexedUnit, own: OwnFacts | None, earlier: Sequence[Item]) -> Iterable[Item]:
        """Return its items in the unit, without any I/O. `earlier` has those of the kinds above it."""

    @abstractmethod
    def steps(self, item: Item) -> Sequence[Step]:
        """Return the steps that remove one of its items, in order."""

    @abstractmethod
    def describe(self, item: Item) -> Iterable[tuple[str, str]]:
        """Return labels and values for the Detail pane, beyond the size, the rule and the way back."""
