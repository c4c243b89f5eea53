"""Purge with a `Saving` made by hand, so that a test of the way back does not depend on any proof."""

from contextlib import closing
from dataclasses import replace
from unittest import mock

from helpers import open_context
from hygiene_tui.core.report import Approval, Authority
from hygiene_tui.core.saving import Saving
from hygiene_tui.engine import apply, plans
from hygiene_tui.engine.recheck import Recheck
from hygiene_tui.engine.scan import scan


def purge_saving(root, target, paths=(), scratch=(), **fields):
    """Purge `target` alone, and return its result. `paths` and `scratch` are relative to it."""
    paths, scratch = (tuple(str(target / name) for name in names) for names in (paths, scratch))
    real, saving = Recheck.fresh, Saving(paths=paths, scratch=scratch, **fields)

    def fresh(self, item):
        return replace(real(self, item), saving=saving)

    with mock.patch.object(Recheck, "fresh", fresh), closing(open_context(root)) as context:
        chosen = [item for item in scan(context).found.items if item.path == str(target)]
        (result,) = apply.apply(
            context, Approval(plans.plan(context, chosen, chosen), Authority.PERSON)
        ).results
    return result
