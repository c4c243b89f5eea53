"""Work under a scratch name: a name or a marker says what a tool wrote, not that nothing else is there."""

import io
import json
import os
import subprocess
import sys
import tarfile
import zipfile

import pytest

from helpers import (
    MB,
    ROOMY,
    age,
    as_json,
    commit,
    configure,
    hygiene,
    items,
    layout,
    needs,
    purge,
    repository,
    survives,
    with_archives,
    worktree,
    write,
)
from hygiene_tui.core.objection import Code

TAG = "Signature: 8a477f597d28d172789f06886806bc55\n"
ENVIRONMENTS = {
    "uv": (sys.executable, "-m", "uv", "venv", "--offline", "--allow-existing", "--python", sys.executable),
    "virtualenv": (sys.executable, "-m", "virtualenv", "--no-seed"),
}


def run(folder, *command):
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


def big(path):
    os.truncate(write(path), 60 * MB)
    return path


@pytest.mark.parametrize("tool", ENVIRONMENTS)
def test_an_environment_made_among_a_persons_files_takes_none_of_them(root, tool):
    own = ["app/main.py", "lib/pyproject.toml", "lib/x.py", "analysis/look.ipynb", "editable/src/pkg/a.py"]
    own += ["scripts-only/bin/deploy.sh", "modules-only/lib/helpers.py"]
    task = layout(root / "task", own)
    for name in ("app", "lib", "analysis", "editable", "scripts-only", "modules-only", ".venv"):
        run(task, *ENVIRONMENTS[tool], name)
    purge(age(root))
    assert [name for name in own if not (task / name).exists()] == []
    assert not (task / ".venv").exists()


def test_a_script_that_a_package_installed_is_explained(root):
    site = ".venv/lib/python3.11/site-packages"
    files = {
        "uv.lock": "",
        ".venv/pyvenv.cfg": "",
        ".venv/bin/rst2html.py": "",
        f"{site}/certifi/test.pem": "",
    }
    task = layout(
        root / "task",
        files | {f"{site}/docutils-1.dist-info/RECORD": "../../../bin/rst2html.py,,\ncertifi/test.pem,,0\n"},
    )
    assert items(root)[task / ".venv"].way_back == f"hygiene restore {task}/.venv --rebuild"
    assert task / ".venv" in purge(root)


def test_cmake_run_among_the_sources_makes_no_scratch(root):
    needs("cmake")
    own = ["src/main.c", "engine/main.c", "nested/core/a.c"]
    project = (
        "cmake_minimum_required(VERSION 3.10)\nproject(x NONE)\nfile(WRITE ${CMAKE_BINARY_DIR}/config.h x)"
    )
    task = layout(root / "task", dict.fromkeys(own, "x") | {"CMakeLists.txt": project})
    for name in ("src", "engine", "nested", "build"):
        (task / name).mkdir(exist_ok=True)
        run(task / name, "cmake", "..")
    assert {task / "src", task / "engine"}.isdisjoint(items(age(root)))
    purge(root)
    assert [name for name in own if not (task / name).exists()] == []
    assert not (task / "build").exists()


@pytest.mark.parametrize(
    ("files", "folder", "code"),
    [
        (["src/app/builds/page.js"], "src/app/builds", Code.AMONG_SOURCES),
        (["docs/builds/shot.png"], "docs/builds", Code.AMONG_SOURCES),
        (["app/builds/[id]/page.tsx"], "app/builds", Code.UNEXPLAINED),
        (["builds/history.sqlite"], "builds", Code.DATABASE),
        (["builds/v3/pytorch_model.bin"], "builds", Code.PRECIOUS),
        (["Cargo.toml", "target/release/results.csv"], "target", Code.PRECIOUS),
        (["src/node_modules/nav/index.js"], "src/node_modules", Code.AMONG_SOURCES),
        (["venv/pyvenv.cfg", "venv/bin/python", "venv/lib/a"], "venv", Code.NO_WAY_BACK),
        ({"videos/CACHEDIR.TAG": TAG, "videos/2023/wedding.mp4": "x"}, "videos", Code.NO_WAY_BACK),
        (["App.csproj", "bin/Debug/net8.0/app.db"], "bin", Code.DATABASE),
        (["App.csproj", "bin/deploy.sh"], "bin", Code.UNEXPLAINED),
        (["builds/terraform.tfstate"], "builds", Code.DATABASE),
        (["builds/7/.env"], "builds", Code.SECRET),
        (["builds/7/.env.production"], "builds", Code.SECRET),
        (["builds/7/epoch-3.safetensors"], "builds", Code.PRECIOUS),
        (["dev-runtime/pg/PG_VERSION"], "dev-runtime", Code.DATABASE),
        (["main.tf", ".terraform/environment"], ".terraform", Code.UNEXPLAINED),
        (["DerivedData/App/Logs/Test/Run.xcresult/Info.plist"], "DerivedData", Code.PRECIOUS),
        ({"data/CACHEDIR.TAG": TAG, "data/raw/labels.jsonl": "x"}, "data", Code.NO_WAY_BACK),
        (["node_modules/.data/cities.db"], "node_modules", Code.DATABASE),
        (["builds/prod.dump"], "builds", Code.DUMP),
    ],
)
def test_a_valuable_name_or_a_doubtful_place_needs_review(root, files, folder, code):
    target = layout(root / "task", files) / folder
    item = items(root)[target]
    assert ([objection.code for objection in item.objections], item.may_be_planned) == ([code], False)
    survives(root, target, "review", code)


@pytest.mark.parametrize(
    "files",
    [
        ["builds/42/report.html", "builds/42/app.js", "builds/42/README.md", "builds/a/node_modules/b/c.ts"],
        ["builds/debug/CMakeCache.txt", "builds/debug/config.h", "builds/debug/CMakeFiles/id.c"],
        [".next/cache/fetch-cache/a.db", ".next/types/routes.ts"],
        {".mypy_cache/3.11/cache.db": "", ".mypy_cache/CACHEDIR.TAG": TAG},
        {"uv-cache/archive-v0/a/b.py": "", "uv-cache/CACHEDIR.TAG": TAG},
        {"out/debug/build/a/out/b.rs": "", "out/.rustc_info.json": "", "out/CACHEDIR.TAG": TAG},
        ["pgdata/base/1/PG_VERSION", "pgdata/PG_VERSION"],
        ["DerivedData/App/Build/Intermediates.noindex/build.db"],
        ["build/app/outputs/app.apk", "pubspec.yaml"],
        ["deps/jason/lib/jason.ex", "mix.exs"],
        ["vendor/autoload.php", "vendor/psr/log/Log.php", "composer.json"],
        ["__pycache__/report.cpython-311.pyc"],
        [".next/standalone/.env", ".env"],
        ["target/test-classes/test.jks", "src/test/resources/test.jks", "pom.xml"],
        ["target/profiling/.fingerprint/a/lib.json", "Cargo.toml"],
        [".astro/types.d.ts", "package.json"],
        [".nx/workspace-data/a.db", "nx.json"],
        [".build/build.db", ".build/debug/App", "Package.swift"],
    ],
    ids=lambda files: next(iter(files)),
)
def test_ordinary_contents_are_no_obstacle(root, files):
    folder = layout(root / "task", files) / next(iter(files)).partition("/")[0]
    assert items(root)[folder].objections == ()
    purge(root)
    assert not folder.exists()


@pytest.mark.parametrize(
    "files",
    [
        ["builds/release.sh"],
        ["builds/42/screenshots/home.png"],
        [".codex-tmp/pr-12/fix.patch"],
        ["CMakeLists.txt", "build/CMakeCache.txt", "build/results.json"],
        ["build.gradle", "build/outputs/androidTest-results/a.xml"],
        ["node_modules/.pnpm_patches/a@1/index.js"],
        ["App.csproj", "obj/teapot.obj"],
        ["Cargo.toml", "target/bench/results.json"],
        ["node_modules/notes.md"],
        ["__pycache__/recovered.py"],
        ["build.gradle", ".gradle/gradle.properties"],
        ["nx.json", ".nx/workflows/agents.yaml"],
        ["builds/demo.html"],
        ["__pycache__/gone.cpython-311.pyc"],
        {"mix.exs": "", "mix.lock": '"a": {}', "deps/a/a.ex": "", "deps/mine/b.ex": "mine"},
        {
            "composer.json": "",
            "vendor/autoload.php": "",
            "vendor/composer/installed.json": '{"name": "psr/log"}',
            "vendor/psr/log/Log.php": "",
            "vendor/legacy/billing/Billing.php": "mine",
        },
    ],
    ids=lambda files: list(files)[-1],
)
def test_what_is_not_proven_goes_to_a_shelf_and_comes_back(root, files):
    task, name = layout(root / "task", files), list(files)[-1]
    folder, content = task / name.partition("/")[0], (task / name).read_text()
    assert purge(root)[folder].shelf and not folder.exists()
    assert hygiene("restore", folder, "--yes").returncode == 0
    assert (task / name).read_text() == content


@pytest.mark.parametrize(
    ("manifest", "reports", "output"),
    [
        ("build.gradle", ["build/reports/index.html", "build/test-results/a.xml"], ["build/libs/a.jar"]),
        (
            "pom.xml",
            ["target/surefire-reports/a.txt", "target/cucumber-report.html"],
            ["target/classes/A.class", "target/a.jar"],
        ),
        ("Cargo.toml", ["target/criterion/a/estimates.json"], ["target/debug/a", "target/.rustc_info.json"]),
    ],
)
def test_reports_stay_and_the_output_around_them_goes(root, manifest, reports, output):
    task = layout(root / "task", [manifest, *reports, *output])
    purge(root)
    assert {str(path.relative_to(task)) for path in task.rglob("*") if path.is_file()} == {manifest, *reports}


def test_archives_of_models_and_data_need_review(root):
    task = root / "task"
    named = [big(task / name) for name in ("model_best.pth.tar", "out/model.tar.gz", "labelled-dataset.zip")]
    with zipfile.ZipFile(task / "agent.zip", "w") as archive:
        archive.write(named[0], "policy.pth")
    with tarfile.open(task / "run7.tgz", "w:gz", compresslevel=0) as archive:
        archive.addfile(tarfile.TarInfo("run/last.ckpt"), io.BytesIO())
        archive.add(named[0], "run/rest")
    with zipfile.ZipFile(task / "app.zip", "w") as archive:
        archive.write(named[0], "node_modules/geo/cities.db")
    configure(with_archives(age(root)))
    found = items()
    assert {found[path].verdict for path in (*named, task / "agent.zip", task / "run7.tgz")} == {"review"}
    assert set(purge()) == {task / "app.zip", root / "control/node_modules"}


def test_an_ignored_archive_holds_a_worktree_back_until_its_root_says_otherwise(root, tmp_path):
    tree = worktree(repository(tmp_path / "main", **{".gitignore": "*.gz\n"}), root / "tree")
    archive = big(tree / "snapshot.tar.gz")
    configure(tasks=age(root))
    item = items()[archive]
    assert (item.has_objection(Code.NO_WAY_BACK), "`archives = true`" in item.reason) == (True, True)
    survives(root, tree, "review", Code.IGNORED_FILES, naming="snapshot.tar.gz", named=False)
    configure(with_archives(root))
    assert purge()[tree].outcome == "deleted"


def test_a_shared_folder_cannot_give_up_its_archives(home):
    archive = big(home / "Pictures/holiday.zip")
    configure(with_archives(age(home)))
    assert items()[archive].has_objection(Code.NO_WAY_BACK)


@pytest.mark.parametrize(
    ("ignored", "code"),
    [
        ("snapshot.tar.gz", Code.IGNORED_FILES),
        ("builds/model.pt", Code.PRECIOUS),
        ("builds/site.db", Code.DATABASE),
    ],
)
def test_what_no_command_rebuilds_holds_a_worktree_back(home, tmp_path, ignored, code):
    main = repository(tmp_path / "main", **{".gitignore": "*.gz\nbuilds\n"})
    held, control = (worktree(main, home / ".codex/worktrees" / name) for name in ("held", "control"))
    big(held / ignored)
    write(control / "builds/app.js")
    age(home)
    item = items()[held]
    assert item.has_objection(code)
    assert ignored.rpartition("/")[2] in item.reason
    assert list(purge()) == [control]


def test_tracked_files_under_a_scratch_name_do_not_hold_a_worktree_back(root, tmp_path):
    main = repository(tmp_path / "main")
    commit(main, {"docs/builds/guide.md": "x", "seed.dump": "x"})
    assert worktree(main, root / "tree") in purge(root)


def test_a_persons_archive_is_never_selected_for_them(home):
    archive, scratch = big(home / "Pictures/holiday.zip"), write(home / "app/node_modules/a.js").parent
    personal = [
        write(home / name / "a.js").parent for name in ("Pictures/lego/builds", ".vim/p/node_modules")
    ]
    found = as_json("purge", age(home), "--free", "900PB", status=1)["items"]
    assert {row["path"]: row["selected"] for row in found} == {str(scratch): True} | {
        str(path): False for path in (archive, *personal)
    }


@pytest.mark.parametrize("tool", ["hg", "svn", ".jj", ".sl"])
def test_other_version_control_keeps_its_store_and_what_it_may_track(root, tmp_path, tool):
    task = layout(root / "task", ["builds/app.js", "node_modules/a.js"])
    if tool == "hg":
        needs("hg")
        run(task, "sh", "-c", "hg init && hg add builds && hg commit -u test -m one")
    elif tool == "svn":
        needs("svn")
        run(task, "svnadmin", "create", tmp_path / "server")
        run(task, "svn", "checkout", f"file://{tmp_path}/server", ".")
    else:
        write(task / tool / "store/builds/x")
    assert {path for path in items(age(root)) if task in path.parents} == {
        task / "builds",
        task / "node_modules",
    }
    survives(root, task / "builds", "review", Code.MAYBE_TRACKED)
    assert not (task / "node_modules").exists()
    configure(temp=age(task))
    assert purge() == {}


@pytest.mark.parametrize("kind", [None, "tasks", "temp", "logs"])
def test_a_runs_evidence_is_never_a_candidate(tmp_path, kind):
    configure(ROOMY, **({kind: tmp_path / "runs"} if kind else {}))
    script = 'cd "$HYGIENE_EVIDENCE"; mkdir -p builds/1; touch builds/1/report.html run.log; pwd'
    evidence = hygiene(
        "run", *(["--root", tmp_path / "runs"] if kind else []), "sh", "-c", script
    ).stdout.strip()
    age(tmp_path)
    assert [path for path in items() if str(path).startswith(evidence)] == []
    purge()
    assert sorted(os.listdir(evidence)) == ["builds", "run.log"]
    assert items(evidence) == {}


def test_a_logs_root_loses_only_logs(tmp_path):
    logs = [
        "app.log",
        "app.log.1",
        "app.log.2.gz",
        "app.log-20260101.zst",
        "syslog",
        "job-17.out",
        "debug.txt",
        "gc.log.0.current",
    ]
    others = [
        "id_rsa",
        "id_ed25519",
        ".env",
        "rotate.sh",
        "notes.md",
        "notes-2026.txt",
        "config.json",
        "a.tar.gz",
        "backlog.txt",
        "results-2024.json",
        "backup-2024-01-01.gz",
        "customers-2024.jsonl",
    ]
    configure(logs=layout(tmp_path / "logs", logs + others))
    assert {items()[tmp_path / "logs" / name].verdict for name in others} == {"review"}
    purge()
    assert sorted(os.listdir(tmp_path / "logs")) == sorted(others)


@pytest.mark.parametrize(
    ("folder", "file"),
    [
        (".vscode/extensions", "tool/extension.js"),
        ("temp", "editor/.vscode/extensions/tool/extension.js"),
        ("temp", "prefix/lib/node_modules/tool/cli.js"),
    ],
)
def test_a_temp_root_spares_installed_programs(tmp_path, folder, file):
    configure(temp=layout(tmp_path / folder, [file]))
    (item,) = items().values()
    assert (item.verdict, item.has_objection(Code.INSTALLED)) == ("keep", True)


def test_every_objection_is_in_the_json_and_audit_reads_codes(root):
    task = repository(root / "task")
    commit(task, {"seed.dump": "x"})
    age(write(task / ".hygiene-keep").parent)
    (item,) = (row for row in as_json("purge", root)["items"] if row["path"].endswith("seed.dump"))
    assert {"protected", "tracked", "dump"} <= {objection["code"] for objection in item["objections"]}
    assert item["reason"] == item["objections"][0]["text"]
    configure(tasks=root)
    checks = json.loads(hygiene("audit", "--json").stdout)["checks"]
    assert next(check["result"] for check in checks if check["name"] == "databases") == "pass"
