import json
import os
from pathlib import Path

import pytest

from helpers import write
from hygiene_tui import cli
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.tools.agents import HOOKS
from hygiene_tui.harness.hooks import install

THEIRS = {
    "env": {"TOKEN": "secret", "NAME": "Zoë"},
    "hooks": {"SessionStart": [{"matcher": "startup", "hooks": [{"type": "command", "command": "theirs"}]}]},
}


def hook(*arguments):
    return cli.run(["hook", *arguments])


@pytest.mark.parametrize("tool", ["claude", "codex", "gemini"])
@pytest.mark.parametrize("indent", [2, 4, "\t"])
def test_other_settings_stay_and_remove_gives_the_same_bytes(tool, indent, capsys):
    before = json.dumps(THEIRS, indent=indent, ensure_ascii=False) + "\n"
    file = write(install.hook_file(tool), before)
    file.chmod(0o640)
    assert hook("install", tool, "--gate", "--yes") == 0
    once = file.read_text()
    settings = json.loads(once)
    assert (settings["env"], settings["hooks"]["SessionStart"][:1]) == (
        THEIRS["env"],
        THEIRS["hooks"]["SessionStart"],
    )
    assert (hook("install", tool, "--gate"), file.read_text()) == (0, once)
    assert (hook("remove", "--yes"), file.read_text(), file.stat().st_mode & 0o777) == (0, before, 0o640)
    assert "secret" not in capsys.readouterr().out


@pytest.mark.parametrize("tool", HOOKS)
def test_installing_again_replaces_the_flags_and_remove_takes_our_file(tool, capsys):
    file = Path(install.hook_file(tool))
    hook("install", tool, "--gate", "--stop-leftovers", "--yes")
    assert (
        hook("show", tool) == 0 and "--stop-leftovers" in capsys.readouterr().out.rpartition("installed.")[2]
    )
    hook("install", tool, "--yes")
    assert not any("--gate" in line or "--stop" in line for line in install.our_lines(tool, file.read_text()))
    assert (hook("remove", tool, "--yes"), file.exists()) == (0, False)


def test_nothing_is_written_without_agreement(capsys):
    assert (hook("show", "claude"), hook("install", "claude")) == (0, 1)
    assert "+ SessionStart" in capsys.readouterr().out
    assert not os.path.exists(install.hook_file("claude"))


@pytest.mark.parametrize(
    "text", ['{\n  // mine\n  "a": 1\n}', "[]", '{"hooks": []}', '{"hooks": {"SessionEnd": 1}}']
)
def test_a_file_that_we_cannot_edit_stays_and_holds_up_no_other(text, capsys):
    file = write(install.hook_file("gemini"), text)
    assert (hook("install", "gemini", "codex", "--yes"), file.read_text()) == (1, text)
    assert capsys.readouterr().err.count("\n") == 1
    assert os.path.exists(install.hook_file("codex"))


def test_a_plugin_of_the_same_name_is_never_touched():
    file = write(install.hook_file("opencode"), "// mine")
    assert (hook("install", "opencode", "--yes"), hook("remove", "--yes"), file.read_text()) == (
        1,
        0,
        "// mine",
    )


def test_a_linked_file_in_a_moved_home_stays_a_link(home, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home / "moved"))
    real, link = write(home / "dotfiles/claude.json", "{}\n"), home / "moved/settings.json"
    link.parent.mkdir()
    link.symlink_to(real)
    hook("install", "claude", "--yes")
    assert "SessionStart" in real.read_text()
    hook("remove", "--yes")
    assert (link.is_symlink(), real.read_text()) == (True, "{}\n")


def test_an_edit_made_while_we_ask_is_not_lost():
    change = install.installation("claude")
    file = write(change.path, '{"new": 1}')
    with pytest.raises(HygieneError):
        install.apply(change)
    assert file.read_text() == '{"new": 1}'


def test_only_tools_in_use_without_our_hooks_are_offered(home, monkeypatch):
    monkeypatch.setenv("PATH", str(home))
    assert hook("install", "--yes") == 2
    (home / ".codex").mkdir()
    hook("install", "claude", "--gate", "--yes")
    assert [change.tool for change in install.hook_offers()] == ["codex"]


@pytest.mark.parametrize(
    "text", ['\ufeff{\n  "a": 1\n}\n', '{\n  "a": "\\ud83d"\n}\n', '{\r\n  "a": "é"\r\n}\r\n']
)
def test_settings_as_editors_save_them_come_back_the_same(text):
    file = write(install.hook_file("claude"), text.encode())
    assert hook("install", "claude", "--yes") == 0 and "hooks" in json.loads(file.read_bytes())
    assert (hook("remove", "--yes"), file.read_bytes()) == (0, text.encode())


def test_a_setting_that_turns_hooks_off_is_named(capsys):
    write(install.hook_file("claude"), '{"disableAllHooks": true}')
    hook("install", "claude", "--yes")
    assert "skips our hooks while disableAllHooks is true" in capsys.readouterr().err
