"""Other versions of git to test with, and remotes that look like the network."""

import os
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

import pytest

from helpers import program, write

_TOOLS = Path(__file__).parent.parent / ".venv"


@cache
def _version(git):
    said = subprocess.run([git, "version"], capture_output=True, text=True).stdout
    return tuple(map(int, re.findall(r"\d+", said)[:2]))


def use_git(kind, fits, tmp_path, monkeypatch):
    """Put first on the PATH the git in $TESTS_<KIND>_GIT, in .venv/<kind>-git/bin, or on the PATH."""
    variable = f"TESTS_{kind.upper()}_GIT"
    places = (os.environ.get(variable), _TOOLS / f"{kind}-git/bin/git", shutil.which("git"))
    found = next((git for git in places if git and os.path.exists(git) and fits(_version(git))), None)
    if not found:
        pytest.skip(f"no {kind} git; set {variable}")
    (tmp_path / "git-bin").mkdir()
    (tmp_path / "git-bin/git").symlink_to(found)
    stand_ins, _, rest = os.environ["PATH"].partition(":")
    monkeypatch.setenv("PATH", f"{stand_ins}:{tmp_path / 'git-bin'}:{rest}")


@pytest.fixture(autouse=True, params=["files", "reftable"])
def backend(request, home, tmp_path, monkeypatch):
    if request.param == "reftable":
        use_git("new", lambda version: version >= (2, 45), tmp_path, monkeypatch)
    # A new git tidies up in the background, while a test compares the files.
    write(home / ".gitconfig", "[maintenance]\nauto = false\n")
    monkeypatch.setenv("GIT_DEFAULT_REF_FORMAT", request.param)
    return request.param


def on_network(folder, tmp_path):
    """Return an ssh address for the folder. The stand-in for ssh runs the command here."""
    program(tmp_path, "ssh", 'for last; do :; done; exec sh -c "git ${last#git-}"')
    return f"example.invalid:{folder}"
