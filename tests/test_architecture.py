"""The claims of docs/architecture.md that import-linter cannot hold."""

import ast
import pkgutil
from dataclasses import replace
from pathlib import Path

import pytest

import hygiene_tui
from helpers import items, purge
from hygiene_tui import kinds
from hygiene_tui.kinds.files.kind import Files
from hygiene_tui.kinds.table import KINDS, kind_of

SOURCE = Path(hygiene_tui.__file__).parent
DELETING = {"unlink", "rmdir", "rmtree", "removedirs", "ftruncate", "truncate"}
SIGNALLING = {"kill", "killpg", "terminate", "send_signal", "pidfd_send_signal"}


def files_that_use(attributes):
    return {
        str(path.relative_to(SOURCE))
        for path in SOURCE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute) and node.attr in attributes
    }


def test_only_actions_deletes_apart_from_the_stores_own_files():
    assert {path.partition("/")[0] for path in files_that_use(DELETING)} == {"actions", "store"}


def test_only_actions_signals_apart_from_our_own_helpers():
    outside = {path for path in files_that_use(SIGNALLING) if not path.startswith("actions/")}
    assert outside == {"system/children.py"}


def test_one_file_asks_which_platform_this_is():
    assert files_that_use({"platform"}) == {"system/host.py"}


def test_every_kind_has_a_folder_of_its_name():
    folders = {module.name for module in pkgutil.iter_modules(kinds.__path__) if module.ispkg}
    assert {kind.name for kind in KINDS} == folders


def test_an_unknown_kind_or_step_raises_and_deletes_nothing(root, monkeypatch):
    target = root / "control/node_modules"
    with pytest.raises(KeyError):
        kind_of(replace(items(root)[target], kind="unheard-of"))
    monkeypatch.setattr(Files, "steps", lambda self, item: [object()])
    with pytest.raises(AssertionError):
        purge(root)
    assert target.exists()
