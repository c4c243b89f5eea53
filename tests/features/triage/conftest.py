import pytest

from helpers import live_on, small_disk


@pytest.fixture
def home_on(tmp_path, monkeypatch):
    """Move the home and temp folders to a small disk of their own, where nothing else changes df."""

    def move(size="64m", options=""):
        return live_on(small_disk(tmp_path / "disk", size, options), monkeypatch)

    return move
