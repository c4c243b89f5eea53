"""Where caches are found, what must stay beside them, and who may delete them."""

import os

import pytest

from helpers import MB, configure, hygiene, items, layout, program, purge, python, repository, state_of, write
from hygiene_tui.actions import delete
from hygiene_tui.core.objection import Code
from hygiene_tui.core.report import Outcome
from hygiene_tui.core.tools.table import CACHE_VARIABLES as VARIABLES
from hygiene_tui.system import host

OPT_IN = '[caches]\nmax_age = "30d"'
PIP = "http-v2/a/b/c"
ZIP = "left-pad-npm-1.3.0-0123456789-10c0.zip"
# A cache, a file in it, and what lies beside it and must stay.
REMOVED = [
    (".npm/_cacache", "content-v2/sha512/aa", ".npm/_logs/debug.log"),
    (".cache/pypoetry/artifacts", "aa/bb/cc/x.whl", ".cache/pypoetry/virtualenvs/app/pyvenv.cfg"),
    (".cache/pypoetry/cache", "repositories/PyPI/_http/a", ".cache/pypoetry/virtualenvs/envs.toml"),
    (".bun/install/cache", "left-pad@1.3.0@@@1/index.js", ".bun/install/global/package.json"),
    (".cache/yarn", "v6/npm-left-pad/index.js", ".config/yarn/global/package.json"),
    (".yarn/berry/cache", ZIP, ".yarn/bin/yarn"),
    (".cargo/registry", "cache/index/serde.crate", ".cargo/credentials.toml"),
    ("go/pkg/mod", "example.org/x@v1.0.0/x.go", "go/bin/tool"),
    (".cache/go-build", "ff/abc-d", ".config/go/env"),
    (".gradle/caches", "modules-2/files-2.1/x.jar", ".gradle/gradle.properties"),
]
SHOWN = [
    (".cargo/git", "checkouts/serde/abc/.cargo-ok"),
    (".m2/repository", "org/example/x.jar"),
    (".cache/huggingface/hub", "models--a--b/snapshots/abc/config.json"),
    (".cache/ms-playwright/chromium-1200", "INSTALLATION_COMPLETE"),
]


def codes(item):
    return [objection.code for objection in item.objections]


def test_every_cache_goes_once_opted_in_and_nothing_beside_it(home):
    layout(home, [name for cache, file, beside in REMOVED for name in (f"{cache}/{file}", beside)])
    (home / "go/pkg/mod/example.org/x@v1.0.0").chmod(0o555)
    assert {path: codes(item) for path, item in items().items()} == {
        home / cache: [Code.NOT_OWNED] for cache, _, _ in REMOVED
    }
    assert purge() == purge(older_than=0) == {}
    configure(OPT_IN)
    purge()
    for cache, _, beside in REMOVED:
        assert ((home / cache).exists(), (home / beside).exists()) == (False, True)


def test_a_cache_under_its_limit_waits_for_a_person_even_if_just_written(home):
    cache = layout(home / ".cache/pip", [PIP], days=0)
    configure(OPT_IN)
    assert (items()[cache].verdict, codes(items()[cache])) == ("review", [Code.TOO_YOUNG])
    assert purge(marked=[cache])[cache].outcome is Outcome.DELETED


def test_older_than_replaces_the_limit_once_opted_in(home):
    cache = layout(home / ".cache/pip", [PIP], days=3)
    configure(OPT_IN)
    assert list(purge(older_than=3600)) == [cache]


def test_named_roots_and_a_named_configuration_leave_caches_out_unless_it_opts_in(home, root, tmp_path):
    cache = layout(home / ".cache/pip", [PIP])
    assert cache not in items(config_file=str(configure(file=tmp_path / "plain.toml")))
    assert cache in items(config_file=str(configure(OPT_IN)))
    assert cache not in items(root)


@pytest.mark.parametrize(("path", "file"), SHOWN)
def test_what_may_not_download_again_is_never_selected(path, file, home):
    cache = layout(home / path, [file])
    configure(OPT_IN)
    item = items()[cache]
    assert (item.verdict, codes(item), item.may_be_planned) == ("review", [Code.MAY_NOT_RETURN], False)
    assert purge(marked=[cache])[cache].outcome is Outcome.DELETED


def test_a_browser_profile_is_kept(home):
    profile = layout(home / ".cache/ms-playwright/mcp-chrome-1234", ["Default/Cookies"])
    assert (items()[profile].verdict, codes(items()[profile])) == ("keep", [Code.LOGINS])


@pytest.mark.parametrize("target", ["", "notes", "code", "../tmp"])
def test_no_variable_offers_a_shared_or_personal_folder(target, home, monkeypatch):
    own = ["wheels/mine.whl", "cache/a", "registry/src/a", "git/db/a", "caches/2024/a", "hub/a--b/c", "v1/a"]
    layout(home / "code", own)
    layout(home / "notes", [PIP, "CACHEDIR.TAG", "archive-v0/a", "thesis.tex"])
    layout(home / "../tmp", [PIP])
    for name in VARIABLES:
        monkeypatch.setenv(name, str(home / target))
    configure(OPT_IN)
    assert [item.path for item in items().values() if item.kind == "caches"] == []


def test_a_moved_bun_cache_is_known_by_the_names_that_bun_writes(home, monkeypatch):
    names = ["6ef37428a96166e8-a450c83659999346.npm", "pad/1.0.0", "pad@1.0.0@@@1/index.js"]
    monkeypatch.setenv("BUN_INSTALL_CACHE_DIR", str(layout(home / "moved", names)))
    assert list(items()) == [home / "moved"]


def test_a_link_in_a_caches_place_does_not_offer_what_it_points_to(home):
    (home / ".cache/pip").symlink_to(layout(home / "notes", ["wheels/mine.whl"]))
    assert items() == {}


@pytest.mark.parametrize("is_moved", [False, True])
def test_a_new_folder_in_a_cache_stays_and_the_rest_goes(home, monkeypatch, is_moved):
    cache = home / ("moved" if is_moved else ".cache/pip")
    monkeypatch.setenv("PIP_CACHE_DIR", str(cache))
    layout(cache, {PIP: 2 * MB, "selfcheck/aa": "x", "wheels/mine": "x", "novel/big": 20 * MB})
    configure(OPT_IN)
    assert items()[cache].frees // MB == 2
    assert purge()[cache].outcome is Outcome.DELETED
    assert (os.listdir(cache), os.listdir(cache / "novel"), cache in items()) == (["novel"], ["big"], False)
    assert hygiene("restore", cache, "--yes").returncode == 0 and (cache / "wheels/mine").exists()


def test_a_foreign_file_that_came_after_the_preview_keeps_the_cache(home):
    cache = layout(home / ".cache/pip", [PIP])
    configure(OPT_IN)
    assert purge(meanwhile=lambda: layout(cache, ["notes.md"]))[cache].outcome is Outcome.SKIPPED


@pytest.mark.parametrize(
    ("cache", "files"),
    [
        (".cache/go-build", ["ff/ff00-d", f"fuzz/example.org/m/FuzzIt/{'a' * 16}"]),
        (".gradle/caches", ["modules-2/modules-2.lock", "9.3.1/generated-gradle-jars/gradle-api-9.3.1.jar"]),
        (".cache/uv", ["CACHEDIR.TAG", "novel-v0/anything"]),
    ],
)
def test_what_newer_tools_add_to_their_caches_is_proven(home, cache, files):
    layout(home / cache, files)
    assert items()[home / cache].saving.size == 0


def test_another_users_cache_is_left_out(home, monkeypatch):
    layout(home / ".cache/pip", [PIP])
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    assert items() == {}


def test_the_macos_places_are_found(home, monkeypatch):
    files = {
        "Library/Caches/pip": PIP,
        "Library/Caches/Yarn": "v6/npm-a/b",
        "Library/pnpm/store/v10": "files/aa/b",
        "Library/Developer/Xcode/DerivedData": f"App-{'a' * 28}/info.plist",
    }
    layout(home, [f"{cache}/{file}" for cache, file in files.items()])
    monkeypatch.setattr(host, "MACOS", True)
    assert set(items()) == {home / cache for cache in files}


def test_an_open_file_keeps_a_cache(home, spawn):
    cache = layout(home / ".cache/pip", [PIP])
    spawn(*python("file = open('.cache/pip/http-v2/a/b/c')"))
    assert (items()[cache].verdict, items()[cache].has_objection(Code.IN_USE)) == ("keep", True)


@pytest.mark.parametrize("place", ["code/app/web", "agent-output/task/repro", "../tmp/clone"])
def test_a_plug_n_play_project_keeps_the_yarn_cache_that_it_loads_from(place, home):
    cache, other = layout(home / ".yarn/berry/cache", [ZIP]), layout(home / ".cache/yarn", ["v6/npm-a/b"])
    repository(home / "code/app")
    location = os.path.relpath(cache / ZIP, home / place)
    write(home / place / ".pnp.cjs", f'"packageLocation": "{location}/node_modules/left-pad/",')
    found = items()
    assert (found[cache].verdict, found[other].verdict) == ("keep", "review")


def test_a_yarn_1_plug_n_play_project_keeps_its_cache(home):
    cache = layout(home / ".cache/yarn", ["v6/npm-a/b"])
    line = 'packageLocation: path.resolve(__dirname, "../.cache/yarn/v6/npm-a/node_modules/a/"),'
    write(home / "app/.pnp.js", line)
    assert items()[cache].verdict == "keep"


@pytest.mark.parametrize(("script", "said"), [(None, "cannot run ccache"), ("echo busy; exit 2", "busy")])
def test_a_missing_or_refusing_tool_is_reported_and_nothing_is_deleted(
    script, said, home, tmp_path, monkeypatch
):
    cache = layout(home / ".ccache", ["a/stats", "ccache.conf"])
    if script:
        program(tmp_path, "ccache", script)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    before = state_of(cache)
    assert items()[cache].may_be_planned == bool(script)
    result = purge(marked=[cache])[cache]
    assert (result.outcome, said in result.detail) == (Outcome.FAILED, True)
    assert state_of(cache) == before


def test_a_scan_runs_no_tool_and_a_purge_pins_it_to_the_path(home, tmp_path):
    cache = layout(home / ".ccache", ["a/stats"])
    program(tmp_path, "ccache", f'echo "$PWD $CCACHE_DIR $*" > {tmp_path}/ran')
    assert cache in items()
    assert not (tmp_path / "ran").exists()
    purge(marked=[cache])
    assert (tmp_path / "ran").read_text() == f"/ {cache} --clear\n"


def test_every_folder_that_pnpm_cleans_is_pinned_inside_the_store(home, tmp_path):
    store = layout(home / ".local/share/pnpm/store/v11", ["files/aa/b"])
    program(tmp_path, "pnpm", f'echo "$*" > {tmp_path}/ran')
    purge(marked=[store])
    options = dict(word.split("=") for word in (tmp_path / "ran").read_text().split()[2:])
    assert list(options) == ["--store-dir", "--config.cache-dir", "--config.global-dir"]
    assert all(path.startswith(str(store)) for path in options.values())


def test_a_store_that_a_newer_pnpm_left_behind_is_removed_whole(home):
    store = layout(home / ".local/share/pnpm/store", ["v3/files/aa/b", "v10/files/aa/b"])
    assert purge(marked=[store / "v3"])[store / "v3"].outcome is Outcome.DELETED
    assert os.listdir(store) == ["v10"]


def test_the_rest_of_an_interrupted_purge_is_offered_again(home, monkeypatch):
    cache = layout(home / ".cache/pip", [PIP])

    def fail(*_):
        raise OSError(5, "Input/output error")

    with monkeypatch.context() as patch:
        patch.setattr(delete, "empty_folder", fail)
        assert purge(marked=[cache])[cache].outcome is Outcome.FAILED
    (rest,) = items()
    assert purge(marked=[rest])[rest].outcome is Outcome.DELETED
    assert os.listdir(home / ".cache") == []
