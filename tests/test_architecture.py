"""The claims of docs/architecture.md that import-linter cannot hold."""

import ast
import pkgutil
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import hygiene_tui
from helpers import items, purge
from hygiene_tui import kinds
from hygiene_tui.core.tools.agents import AGENT_MARKERS
from hygiene_tui.kinds.files import Files
from hygiene_tui.kinds.table import KINDS, kind_of

SOURCE = Path(hygiene_tui.__file__).parent
DELETING = {"unlink", "rmdir", "rmtree", "removedirs", "ftruncate", "truncate", "os.remove"}
REPLACING = {"os.rename", "os.renames", "os.replace", "shutil.move", "write_text"}
SIGNALLING = {"kill", "killpg", "terminate", "send_signal", "pidfd_send_signal", "suspend"}


def names_in(source):
    """Every attribute and imported name, both bare and with its module: `remove` and `os.remove`."""
    nodes = list(ast.walk(ast.parse(source)))
    modules = {
        name.asname: name.name for node in nodes if isinstance(node, ast.Import) for name in node.names
    }
    for node in nodes:
        match node:
            case ast.ImportFrom(module=module) if not module.startswith("hygiene_tui"):
                yield from (name for alias in node.names for name in (alias.name, f"{module}.{alias.name}"))
            case (
                ast.Attribute(value=owner, attr=name)
                | ast.Call(func=ast.Name(id="getattr"), args=[owner, ast.Constant(value=name), *_])
            ):
                owner = getattr(owner, "id", "")
                yield from (name, f"{modules.get(owner, owner)}.{name}")


NAMES = {str(path.relative_to(SOURCE)): set(names_in(path.read_text())) for path in SOURCE.rglob("*.py")}


def files_that_use(names):
    return {path for path, used in NAMES.items() if used & names}


@pytest.mark.parametrize(
    "source",
    [
        "os.remove(path)",
        "from os import remove as drop",
        "import os as system; system.remove(path)",
        "from shutil import rmtree",
        "Path(path).unlink()",
        "getattr(os, 'remove')(path)",
    ],
)
def test_a_deletion_is_seen_however_it_is_spelt(source):
    assert DELETING.intersection(names_in(source))


def test_only_actions_and_the_store_replace_a_file():
    assert {path for path in files_that_use(REPLACING) if not path.startswith(("actions/", "store/"))} == {
        "features/demo/home.py"  # in the folder that it has just made
    }


def test_only_the_catalogue_names_an_agent_tools_variables():
    variables = re.compile(
        "|".join(rf"\b{name}\b" for name in (*AGENT_MARKERS, "CLAUDE_CONFIG_DIR", "CODEX_HOME"))
    )
    assert [path for path in NAMES if variables.search((SOURCE / path).read_text())] == [
        "core/tools/agents.py"
    ]


def test_only_actions_deletes_apart_from_the_stores_own_files():
    assert {path.partition("/")[0] for path in files_that_use(DELETING)} == {"actions", "store"}


def test_only_actions_signals_apart_from_our_own_helpers():
    outside = {path for path in files_that_use(SIGNALLING) if not path.startswith("actions/")}
    assert outside == {"system/children.py"}


def test_one_file_asks_which_platform_this_is():
    assert files_that_use({"platform"}) == {"system/host.py"}


def test_what_runs_in_a_helper_process_needs_only_the_standard_library():
    """A small tree is read in the main process, so most tests would not notice."""
    patterns = ("system/proof/*.py", "system/recipes/*.py", "system/extents.py", "actions/remove.py")
    paths = [path for pattern in patterns for path in SOURCE.glob(pattern)]
    paths += (SOURCE / f"system/walk/{name}.py" for name in ("worker", "slices", "inspector", "proofs"))
    modules = (".".join(path.relative_to(SOURCE.parent).with_suffix("").parts) for path in paths)
    code = f"import sys; sys.path.insert(0, sys.argv[1]); import {', '.join(modules)}"
    helper = subprocess.run([sys.executable, "-I", "-S", "-c", code, SOURCE.parent], capture_output=True)
    assert (helper.returncode, helper.stderr) == (0, b"")


def test_every_kind_has_a_module_of_its_name():
    modules = {module.name for module in pkgutil.iter_modules(kinds.__path__)}
    assert {kind.name for kind in KINDS} == modules - {"kind", "table"}


def test_an_unknown_kind_or_step_raises_and_deletes_nothing(root, monkeypatch):
    target = root / "control/node_modules"
    with pytest.raises(KeyError):
        kind_of(replace(items(root)[target], kind="unheard-of"))
    monkeypatch.setattr(Files, "steps", lambda self, item: [object()])
    with pytest.raises(AssertionError):
        purge(root)
    assert target.exists()
