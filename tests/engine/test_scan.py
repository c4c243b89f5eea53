"""The arguments of `scan`, and a scope whose machine reaches only one folder."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

from helpers import expired_task, open_context, write
from hygiene_tui.core.facts.world import ANY_AGE
from hygiene_tui.core.objection import Code
from hygiene_tui.core.report import Approval, Authority
from hygiene_tui.engine import plans
from hygiene_tui.engine.apply import apply
from hygiene_tui.engine.scan import list_roots, scan, touching
from hygiene_tui.features.demo.scope import DemoMachine


def test_listing_the_roots_walks_nothing(root):
    task = expired_task(root / "task")
    with closing(open_context(root)) as context:
        assert str(task) in [unit.path for unit in list_roots(context).scan_units]
        assert context.workers.files_seen == 0


def test_a_scan_of_some_units_with_an_age_limit_leaves_the_next_scan_as_it_was(root):
    scratch = write(root / "young/node_modules/a.js").parent
    with closing(open_context(root)) as context:
        only = touching([str(scratch)])
        (at_any_age,) = scan(context, only=only, age_limit=ANY_AGE).found.items
        (as_configured,) = scan(context, only=only).found.items
    assert at_any_age.path == as_configured.path == str(scratch)
    assert at_any_age.expires < as_configured.expires
    assert not at_any_age.has_objection(Code.TOO_YOUNG)


def test_nothing_out_of_reach_is_listed_or_removed_even_if_a_person_approves_it(root, tmp_path):
    scratch = expired_task(root / "task") / "node_modules"
    (tmp_path / "demo").mkdir()
    with closing(open_context(root)) as context:
        found = scan(context).found.items
        plan = plans.plan(context, [item for item in found if Path(item.path) == scratch], found)
        context.scope = replace(context.scope, machine=DemoMachine(str(tmp_path / "demo"), 10**9))
        assert list_roots(context).roots == ()
        report = apply(context, Approval(plan, Authority.PERSON))
    assert [result.outcome for result in report.results] == ["skipped"]
    assert scratch.exists()
