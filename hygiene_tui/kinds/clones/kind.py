"""Redundant clones as a kind. Each goes whole, and only when a person says so."""

from collections.abc import Iterable, Sequence

from hygiene_tui.core.item import Item
from hygiene_tui.core.policy.unit import IndexedUnit
from hygiene_tui.core.steps import RemoveTree, Step
from hygiene_tui.kinds.clones import policy
from hygiene_tui.kinds.kind import Kind, ReadRequest


class Clones(Kind[tuple[policy.SpareClone, ...]]):
    name = policy.KIND

    def read(self, request: ReadRequest) -> tuple[policy.SpareClone, ...]:
        if not request.walked.git:
            return ()
        from hygiene_tui.kinds.clones import spares  # here, to keep start-up light

        return tuple(spares.find_spares(request))

    def judge(
        self, unit: IndexedUnit, own: tuple[policy.SpareClone, ...] | None, earlier: Sequence[Item]
    ) -> Iterable[Item]:
        return policy.judge_clones(unit, own or (), earlier)

    def steps(self, item: Item) -> Sequence[Step]:
        return [RemoveTree.of(item)]

    def describe(self, item: Item) -> Iterable[tuple[str, str]]:
        fields = dict(item.fields)
        return [
            ("Remote", fields["remote"]),
            ("Branch", f"{fields['branch'] or 'detached'} at {fields['commit'][:10]}"),
            ("Twin", fields["twin"]),
        ]
