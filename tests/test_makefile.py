"""`make` finds a Python that is new enough. Apple's is 3.9."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import needs, program, write

MAKEFILE = Path(__file__).parents[1] / "Makefile"
# It makes an environment whose pip does nothing.
NEW = f"""[ "$1" = -c ] && exec {sys.executable} "$@"
/bin/rm -rf .venv; /bin/mkdir -p .venv/bin; /bin/cp "$0" .venv/bin/python
/bin/cp {shutil.which("true")} .venv/bin/pip"""


@pytest.fixture
def make(tmp_path):
    needs("make")
    project = write(tmp_path / "project/pyproject.toml", "").parent
    program(tmp_path, "python3", '[ "$1" != -c ] && /bin/mkdir .venv')
    for name in ("make", "rm", "touch"):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    shutil.copy(MAKEFILE, project)

    def run(*words):
        command = [tmp_path / "bin/make", ".venv/run.ok", *words]
        return subprocess.run(command, cwd=project, env={"PATH": f"{tmp_path}/bin"}, capture_output=True)

    return run


@pytest.mark.parametrize("left_over", [False, True])
def test_a_newer_python_is_found_and_replaces_an_old_environment(tmp_path, make, left_over):
    newer, programs = program(tmp_path, "python3.12", NEW), tmp_path / "project/.venv/bin"
    for name in ("python", "pip") if left_over else ():
        write(programs / name, "#!/bin/sh\nexit 1\n").chmod(0o755)
    assert make().returncode == 0
    assert (programs / "python").read_text() == newer.read_text()


@pytest.mark.parametrize("choice", ["PYTHONS=python3", "PYTHON=python3", "PYTHON=no-venv"])
def test_without_one_it_says_what_to_install_and_leaves_nothing(tmp_path, make, choice):
    program(tmp_path, "no-venv", '[ "$1" = -c ] || { /bin/mkdir .venv; exit 1; }')
    done = make(choice)
    assert (done.returncode, b"brew install python" in done.stderr) == (2, True)
    assert not (tmp_path / "project/.venv").exists()
    assert make(f"PYTHON={program(tmp_path, 'mine', NEW)}").returncode == 0
