"""What the real managers make of a restore, and what a rebuild says of its result."""

import base64
import json
import os
import shutil
import subprocess
import threading
from contextlib import contextmanager
from hashlib import sha1
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import archives
from helpers import age, as_json, configure, git, hygiene, items, layout, needs, purge, worktree, write
from hygiene_tui.core.tools.node import NODE
from hygiene_tui.system.recipes.table import read_recipe
from packages import ENVIRONMENTS, loads, name_in

ENTRIES = ("index.js", "__init__.py", "name.sh")


@pytest.fixture
def project(home):
    configure(repos=home / "code")
    return home / "code/app"


def install(registry, tool, project, *more):
    wanted = [registry.add(tool, "one"), registry.add(tool, "two"), *more]
    if tool in ("pip", "uv"):
        write(project / "requirements.txt", "one\ntwo\n")
    registry.install(tool, project, *wanted)
    check_in(project)
    return project / ENVIRONMENTS[tool]


def check_in(project):
    write(
        project / ".gitignore",
        "node_modules\n.venv\n.tox\n.nox\nenv\n.pixi\n.yarn\n__pycache__\nbuild\ntarget\n",
    )
    git(project, "init")
    git(project, "add", "--all")
    git(project, "commit", "-m", "start")


def edit(environment):
    (path,) = {path.resolve() for name in ENTRIES for path in environment.rglob(f"one/{name}")}
    text = path.read_text().replace("one", "uno")
    path.unlink()
    return write(path, text)


def remove(project, *only):
    age(project.parent)
    marked = list(only) or [path for path in items() if project in path.parents]
    results = purge(marked=marked)
    assert {results[path].outcome for path in marked} == {"deleted"}
    return marked


def stored(home):
    state = home / ".local/state/hygiene"
    return "".join(
        path.read_text() for path in (state / "journal.jsonl", *state.glob("shelves/*/shelf.json"))
    )


@pytest.mark.parametrize("tool", ENVIRONMENTS)
def test_after_a_plain_restore_the_ordinary_install_works(registry, project, tool):
    edited = edit(install(registry, tool, project))
    (path,) = remove(project)
    said = hygiene("restore", project, "--yes").stdout
    assert (".hygiene-saved" in said) if tool in ("tox", "nox") else ("uno" in edited.read_text())
    if tool == "uv":  # `uv venv` would refuse an environment that exists, and `uv sync` one that does not
        registry.run(project, "uv", "pip", "install", "--python", ".venv", "one", "two")
    else:
        registry.install(tool, project, *(("one", "two") if tool == "pip" else ()))
    assert loads(project, "two") and name_in(project, "one") in ("one", "uno")
    assert hygiene("restore", path, "--yes").returncode == 0
    assert (name_in(project, "one"), git(project, "status", "--porcelain")) == ("uno", "")


@pytest.mark.parametrize("tool", ["npm", "pnpm", "yarn", "uv", "poetry"])
def test_records_alone_are_not_laid(registry, project, tool):
    environment = install(registry, tool, project)
    remove(project)
    assert "Nothing was put back" in hygiene("restore", environment, "--yes").stdout
    assert not environment.exists()


@pytest.mark.parametrize("tool", ["tox", "yarn", "pixi"])
def test_after_a_rebuild_the_tool_keeps_what_is_there(registry, project, tool):
    edit(install(registry, tool, project))
    remove(project)
    assert as_json("restore", project, "--rebuild", "--yes")["compared"]
    registry.install(tool, project)
    assert name_in(project, "one") == "uno"


@pytest.mark.parametrize("tool", ["pip", "uv"])
def test_a_package_that_is_no_longer_served_is_named_and_the_others_come(registry, project, home, tool):
    environment = install(registry, tool, project)
    remove(project)
    del registry._pages["/simple/one/"]
    shutil.rmtree(home / ".cache")
    result = as_json("restore", environment, "--rebuild", "--yes", status=1)
    assert "it lacks one 1.0" in result["differences"][0] and not result["applied"] and loads(project, "two")


def publish(registry, name, version, files=(), **fields):
    """Replace what the registry has of the package."""
    manifest = {"name": name, "version": version, **fields}
    contents = {
        "package.json": json.dumps(manifest),
        "index.js": f"exports.NAME = '{name} {version}'",
        **dict(files),
    }
    packed = archives._tar({f"package/{path}": text.encode() for path, text in contents.items()}, "gz")
    tarball = f"/{name}/-/{name}-{version}.tgz"
    versions = json.loads(registry._pages.get(f"/{name}", ("", '{"versions": {}}'))[1])["versions"]
    versions[version] = manifest | {
        "dist": {"tarball": registry.url + tarball, "shasum": sha1(packed).hexdigest()}
    }
    index = {"name": name, "dist-tags": {"latest": version}, "versions": versions}
    index["time"] = dict.fromkeys(versions, "2020-01-01T00:00:00Z")
    registry._pages[tarball] = ("application/octet-stream", packed)
    registry._pages[f"/{name}"] = ("application/json", json.dumps(index).encode())
    return name


def test_an_edit_does_not_go_over_another_version(registry, project):
    edit(install(registry, "npm", project))
    remove(project)
    publish(registry, "one", "2.0.0")
    registry.run(project, "npm", "install", "--prefer-online", "--package-lock-only", "one@2")
    git(project, "commit", "-am", "upgrade")
    done = hygiene("restore", project, "--rebuild", "--yes")
    assert (done.returncode, "one is 2.0.0 and was 1.0.0" in done.stderr) == (1, True)
    assert "Restored" not in done.stdout and name_in(project, "one") == "one 2.0.0"
    assert "uno" in (project / ".hygiene-saved/node_modules.saved/one/index.js").read_text()
    assert git(project, "status", "--porcelain") == ""


def test_a_shrinkwrap_keeps_its_versions(registry, project, home):
    install(registry, "npm", project)
    (project / "package-lock.json").rename(project / "npm-shrinkwrap.json")
    remove(project)
    publish(registry, "one", "1.5.0")
    shutil.rmtree(home / ".npm")
    assert as_json("restore", project, "--rebuild", "--yes")["applied"] and loads(project, "one")
    assert not (project / "package-lock.json").exists()


@pytest.mark.parametrize("has_run", [True, False])
def test_only_the_scripts_that_made_something_run(registry, project, has_run):
    build = "mkdir -p build/Release && cp /bin/ls build/Release/addon.node"
    native = publish(registry, "native", "1.0.0", scripts={"install": build})
    write(project / "package.json", json.dumps({"scripts": {"postinstall": "touch ran"}}))
    registry.install("npm", project, native, options=["--ignore-scripts"])
    check_in(project)
    addon = project / "node_modules/native/build/Release/addon.node"
    if has_run:
        registry.run(addon.parents[2], "sh", "-c", build)
    remove(project)
    assert as_json("restore", project, "--rebuild", "--yes")["applied"]
    assert (addon.exists(), (project / "ran").exists()) == (has_run, False)


def with_addon(registry, project):
    build = "rm -rf build; mkdir -p build/Release; cd build/Release; cp /bin/ls a.node; cp /bin/ls b.node"
    install(registry, "npm", project, publish(registry, "native", "1.0.0", scripts={"install": build}))
    registry.run(project / "node_modules/native", "sh", "-c", build)
    return project / "node_modules/native/build/Release"


def test_an_edit_of_the_same_size_is_not_hidden_by_bytecode(registry, project):
    edited = edit(install(registry, "pip", project))
    remove(project)
    registry.install("pip", project, "one", "two")
    installed_at = edited.stat().st_mtime
    hygiene("restore", project / ".venv", "--yes")
    os.utime(edited, (installed_at, installed_at))
    assert name_in(project, "one") == "uno"


def test_a_script_does_not_overwrite_a_saved_file(registry, project):
    built = with_addon(registry, project)
    later = write(built / "a.node", "mine").stat().st_mtime + 90_000
    os.utime(built / "a.node", (later, later))
    remove(project)
    assert as_json("restore", project, "--rebuild", "--yes")["applied"]
    assert ((built / "a.node").read_bytes(), (built / "b.node").exists()) == (b"mine", True)


def test_a_second_purge_before_the_rebuild_keeps_the_list_of_packages(registry, project):
    built = with_addon(registry, project)
    manifest = project / "node_modules/one/package.json"
    write(manifest, manifest.read_text().replace("{", '{"fixed": true,', 1))
    remove(project)
    hygiene("restore", project, "--yes")
    remove(project)
    assert as_json("restore", project, "--rebuild", "--yes")["applied"]
    assert (built / "a.node").exists() and "fixed" in manifest.read_text()


@pytest.mark.parametrize("is_worktree", [False, True])
def test_restoring_again_lays_the_edit_over_an_ordinary_install(registry, project, is_worktree):
    install(registry, "npm", project)
    if is_worktree:
        project = worktree(project, project.parents[1] / "trees/work")
        registry.run(project, "npm", "ci")
    edit(project / "node_modules")
    if is_worktree:
        assert purge(age(project.parent))[project].outcome == "deleted"
    else:
        remove(project)
    hygiene("restore", project, "--yes")
    registry.run(project, "npm", "ci")
    assert name_in(project, "one") == "one"
    assert as_json("restore", project, "--yes")["applied"] and name_in(project, "one") == "uno"


@pytest.mark.parametrize("tool", ["npm", "pnpm", "bun"])
def test_a_member_whose_top_has_gone_is_installed_from_the_workspace(registry, project, tool):
    root = {"private": True, "workspaces": ["b"], "dependencies": {registry.add_npm("one"): "1.0.0"}}
    member = {"name": "b", "version": "1.0.0", "dependencies": {publish(registry, "one", "2.0.0"): "2.0.0"}}
    layout(project, {"package.json": json.dumps(root), "b/package.json": json.dumps(member)})
    if tool == "pnpm":
        write(project / "pnpm-workspace.yaml", "packages:\n  - b\n")
    registry.install(tool, project, options=["--linker=isolated"] if tool == "bun" else [])
    shutil.rmtree(project / "node_modules")
    path = str(project / "b/node_modules")
    rule = next(rule for rule in NODE.scratch if rule.command == "npm install")
    recipe = read_recipe(rule, path, path, 1)
    assert (recipe.folder, recipe.tool) == (str(project), tool)
    assert tool != "bun" or "--linker=isolated" in recipe.commands[0]
    (lockfile,) = project.glob("*lock*")
    lockfile.unlink()
    assert read_recipe(rule, path, path, 2) is None


def test_an_install_for_production_stays_one(registry, project):
    manifest = {
        "dependencies": {registry.add_npm("one"): "1.0.0"},
        "devDependencies": {registry.add_npm("two"): "1.0.0"},
    }
    write(project / "package.json", json.dumps(manifest))
    registry.install("npm", project, options=["--omit=dev"])
    check_in(project)
    remove(project)
    assert as_json("restore", project, "--rebuild", "--yes")["applied"] and not loads(project, "two")


@pytest.mark.parametrize("tool", ["npm", "pnpm", "yarn", "berry", "bun"])
@pytest.mark.parametrize(("goes", "stays"), [("b", "."), (".", "b")])
def test_a_part_of_a_workspace_is_rebuilt_or_refused_and_the_rest_is_unharmed(
    registry, project, tool, goes, stays
):
    root = {"private": True, "workspaces": ["b"], "dependencies": {registry.add_npm("one"): "1.0.0"}}
    member = {"name": "b", "version": "1.0.0", "dependencies": {publish(registry, "one", "2.0.0"): "2.0.0"}}
    layout(project, {"package.json": json.dumps(root), "b/package.json": json.dumps(member)})
    if tool == "pnpm":
        write(project / "pnpm-workspace.yaml", "packages:\n  - b\n")
    check_in(registry.install(tool, project))
    remove(project, project / goes / "node_modules")
    is_link = tool == "pnpm" and stays == "b"
    mine = project / stays / "node_modules" / ("notes.md" if is_link else "one/index.js")
    mine.unlink(missing_ok=True)
    write(mine, "mine")
    done = hygiene("restore", project, "--rebuild", "--yes")
    assert mine.read_text() == "mine"
    if tool == "yarn" or (tool in ("berry", "bun") and goes == "."):
        assert (done.returncode, "could undo changes" in done.stderr) == (1, True)
    else:
        assert done.returncode == 0 and name_in(project / goes, "one").startswith("one"), done.stderr


@pytest.mark.parametrize("tool", ["npm", "uv"])
def test_a_rebuild_over_a_persons_own_install_keeps_what_they_changed_and_added(registry, project, tool):
    environment = install(registry, tool, project)
    remove(project)
    registry.install(tool, project, "one", "two", registry.add(tool, "three"))
    edit(environment)
    done = hygiene("restore", environment, "--rebuild", "--yes")
    assert (done.returncode, "did not have three" in done.stderr) == (1, True)
    assert [name_in(project, name) for name in ("one", "two", "three")] == ["uno", "two", "three"]
    assert not (project / ".hygiene-saved").exists()


@contextmanager
def behind_a_login(registry):
    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            is_known = self.headers["Authorization"] == f"Basic {base64.b64encode(b'op:hunter2').decode()}"
            kind, content = registry._pages.get(self.path, ("text/plain", b""))
            self.send_response(401 if not is_known else 200 if content else 404)
            self.send_header("Content-Type", kind)
            self.end_headers()
            return content if is_known else b""

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}/simple"
        server.shutdown()


@pytest.mark.parametrize("way", ["op:hunter2", "op:${TOKEN}", "uv.lock", "poetry.lock"])
def test_a_private_index_works_and_its_login_is_not_stored(registry, project, home, monkeypatch, way):
    needs("uv", *(["poetry"] if way == "poetry.lock" else []))
    registry.add_wheel("corp")
    for name in ("UV_INDEX_OWN", "POETRY_HTTP_BASIC_OWN"):
        monkeypatch.setenv(f"{name}_USERNAME", "op")
        monkeypatch.setenv(f"{name}_PASSWORD", "hunter2")
    monkeypatch.setenv("TOKEN", "hunter2")
    manifest = '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = ["corp"]\n'
    with behind_a_login(registry) as index:
        source = f'name = "own"\nurl = "http://{index}"\n'
        if way == "uv.lock":
            write(project / "pyproject.toml", f"{manifest}[[tool.uv.index]]\n{source}")
            registry.run(project, "uv", "sync")
        elif way == "poetry.lock":
            own = f"[tool.poetry]\npackage-mode = false\n[[tool.poetry.source]]\n{source}"
            registry.install("poetry", write(project / "pyproject.toml", manifest + own).parent)
        else:
            write(project / "requirements.txt", f"--extra-index-url http://{way}@{index}\ncorp\n")
            registry.install("uv", project, options=["-r", "requirements.txt"])
        check_in(project)
        remove(project)
        shutil.rmtree(home / ".cache")
        for name in ("UV_DEFAULT_INDEX", "PIP_INDEX_URL"):
            monkeypatch.setenv(name, f"{registry.url}/empty")
        done = hygiene("restore", project, "--rebuild", "--yes")
    assert done.returncode == 0 and loads(project, "corp"), done.stderr
    assert "hunter2" not in stored(home) + done.stdout + done.stderr


def serve_at(registry, path):
    """Move the package `corp` to an index of its own, and return that."""
    page = next(name for name in registry._pages if name.endswith("/corp/"))
    registry._pages[f"/{path}/corp/"] = registry._pages.pop(page)
    return f"{registry.url}/{path}/"


@pytest.mark.parametrize("then", ["same", "new token", "not named", "not served"])
def test_a_token_in_the_path_of_an_index_is_read_again_and_not_stored(registry, project, home, then):
    registry.add_wheel("corp")
    requirements = write(
        project / "requirements.txt", f"-i {serve_at(registry, 'hunter2hunter2/py')}\ncorp\n"
    )
    check_in(registry.install("pip", project, options=["-r", "requirements.txt"]))
    remove(project)
    if then == "new token":
        write(requirements, f"-i {serve_at(registry, 'hunter2hunter3/py')}\ncorp\n")
    elif then == "not named":
        serve_at(registry, "simple")
        write(requirements, "corp\n")
    elif then == "not served":
        serve_at(registry, "simple")
    done = hygiene("restore", project, "--rebuild", "--yes")
    assert (done.returncode == 0) == loads(project, "corp") == (then in ("same", "new token")), done.stderr
    assert "hunter2" not in stored(home) + done.stdout + done.stderr


def test_an_environments_own_index_is_set_before_its_packages_come(registry, project, monkeypatch):
    check_in(registry.install("pip", project, registry.add_wheel("corp")))
    write(project / ".venv/pip.conf", f"[global]\nindex-url = {serve_at(registry, 'own')}\n")
    remove(project)
    for name in ("PIP_INDEX_URL", "PIP_CONFIG_FILE"):
        monkeypatch.delenv(name, raising=False)
    write(Path.home() / ".pip/pip.conf", f"[global]\nindex-url = {registry.url}/simple\n")
    assert as_json("restore", project, "--rebuild", "--yes")["applied"] and loads(project, "corp")


SOURCE = "#include <stdio.h>\nint main() { fputs(WORD, stdout); }"
CMAKE = """cmake_minimum_required(VERSION 3.17)
project(app C)
add_compile_definitions(WORD="${API_TOKEN}")
add_executable(app main.c)
add_executable(extra EXCLUDE_FROM_ALL main.c)
"""
MESON = """project('app', 'c')
executable('app', 'main.c', c_args: '-DWORD="@0@"'.format(get_option('api_token')))
"""
BUILDS = {
    "cmake -B build -DAPI_TOKEN=hunter2 && cmake --build build -t app extra": "extra",
    "cmake -B build -DAPI_TOKEN=hunter2 -G 'Ninja Multi-Config' "
    "&& cmake --build build --config Release": "Release/app",
    "meson setup build -Dapi_token=hunter2 && meson compile -C build": "app",
}


@pytest.mark.parametrize("command", BUILDS)
def test_a_build_comes_back_with_its_secret_option_which_only_the_shelf_has(registry, project, home, command):
    needs(command.split()[0], "ninja")
    files = {
        "CMakeLists.txt": CMAKE,
        "meson.build": MESON,
        "meson.options": "option('api_token', type: 'string')",
    }
    check_in(layout(project, files | {"main.c": SOURCE}))
    registry.run(project, "sh", "-c", command)
    remove(project)
    assert as_json("restore", project, "--rebuild", "--yes")["applied"]
    assert subprocess.check_output([project / "build" / BUILDS[command]]) == b"hunter2"
    assert "hunter2" not in stored(home) and not (project / ".hygiene-saved").exists()


def test_a_moved_build_writes_nothing_at_its_old_place(registry, project):
    needs("cmake")
    old = project.with_name("old")
    cached = 'set(OUT ${CMAKE_BINARY_DIR}/out CACHE PATH "")\nconfigure_file(${IN} ${OUT}/copy COPYONLY)\n'
    check_in(layout(old, {"CMakeLists.txt": CMAKE + cached, "main.c": SOURCE}))
    registry.run(old, "sh", "-c", f"cmake -B build -DIN={old}/main.c && cmake --build build")
    old.rename(project)
    remove(project)
    result = as_json("restore", project, "--rebuild", "--yes")
    assert result["applied"] and not old.exists() and str(old) not in "".join(result["notes"])


@pytest.mark.parametrize("new_layout", ["false", "true"])
def test_a_cargo_workspace_comes_back_with_its_members_features(registry, project, monkeypatch, new_layout):
    needs("cargo")
    if rustup := shutil.which("rustup"):  # its toolchains lie beside it, not in the throwaway home
        monkeypatch.setenv(
            "RUSTUP_HOME", os.environ.get("RUSTUP_HOME") or f"{Path(rustup).parents[2]}/.rustup"
        )
    monkeypatch.setenv("RUSTC_BOOTSTRAP", "1")
    monkeypatch.setenv("CARGO_UNSTABLE_BUILD_DIR_NEW_LAYOUT", new_layout)
    features = '[features]\ndefault = ["slow"]\nslow = []\nfast = []\n'
    files = {"Cargo.toml": '[workspace]\nresolver = "2"\nmembers = ["crates/*"]\n'}
    for name in ("app", "broken"):
        files[f"crates/{name}/Cargo.toml"] = f'[package]\nname = "{name}"\nversion = "0.1.0"\n{features}'
    main = 'fn main() { print!("{} {}", cfg!(feature = "fast"), cfg!(feature = "slow")) }'
    layout(project, files | {"crates/app/src/main.rs": main, "crates/broken/src/main.rs": "no Rust"})
    options = ("--offline", "--release", "--package=app", "--no-default-features", "--features=fast")
    registry.run(project, "cargo", "build", *options)
    check_in(project)
    remove(project)
    assert as_json("restore", project, "--rebuild", "--yes")["applied"]
    assert subprocess.check_output([project / "target/release/app"]) == b"true false"
