"""Whole repositories: what only they hold stays, and what a remote brings back goes."""

import os

import pytest

from gits import backend, on_network, use_git
from helpers import age, commit, configure, git, items, layout, program, purge, repository, survives, write
from hygiene_tui.core.objection import Code
from hygiene_tui.system.git.checkouts import read_checkout

__all__ = ["backend"]


@pytest.fixture
def origin(tmp_path, backend):
    """A remote with two annotated tags, one of them on no branch."""
    origin = repository(tmp_path / "origin")
    git(origin, "config", "receive.denyCurrentBranch", "ignore")
    git(origin, "tag", "-m", "one", "v1", days=50)
    git(origin, "checkout", "--detach")
    commit(origin, {"release": "x"})
    git(origin, "tag", "-m", "two", "v2", days=50)
    git(origin, "checkout", "main")
    return origin


@pytest.fixture(params=["local", "network"])
def url(request, origin, tmp_path):
    return on_network(origin, tmp_path) if request.param == "network" else f"file://{origin}"


@pytest.fixture
def clone(root, url):
    git(root, "clone", url, "control-clone")
    git(root, "clone", url, "clone")
    return root / "clone"


def stays(root, clone, code, verdict="review", naming=""):
    configure(temp=age(root))
    survives(root, clone, verdict, code, naming=naming, named=False)
    assert not (root / "control-clone").exists()


def goes(root, clone):
    configure(temp=age(root))
    assert items()[clone].objections == ()
    assert purge()[clone].outcome == "deleted"


@pytest.mark.parametrize("how", ["reset", "deleted branch", "never checked out", "dropped in a rebase"])
def test_a_commit_that_only_a_reflog_holds(root, clone, how):
    git(clone, "checkout", "-b", "idea")
    commit(clone, {"idea": "x"})
    if how == "reset":
        git(clone, "reset", "--hard", "main")
    elif how == "dropped in a rebase":
        git(clone, "rebase", "--onto", "main", "HEAD")
    else:
        git(clone, "checkout", "main")
        git(clone, "branch", *(("-D", "idea") if how == "deleted branch" else ("-f", "idea", "main")))
    if how == "never checked out":
        git(clone, "reflog", "expire", "--expire=all", "HEAD")
    stays(root, clone, Code.REFLOG_ONLY)


def test_earlier_drafts_of_pushed_commits_are_no_obstacle(root, origin, clone):
    git(clone, "checkout", "-b", "idea")
    commit(clone, {"idea": "x"}, days=42)
    git(clone, "add", write(clone / "idea", "y"))
    git(clone, "commit", "--amend", "-m", "better")
    commit(origin, {"news": "x"})
    git(clone, "pull", "--rebase", "origin", "main")
    commit(clone, {"more": "x"})
    git(clone, "reset", "--soft", "origin/main")
    git(clone, "commit", "-m", "squashed")
    git(clone, "push", "origin", "idea")
    goes(root, clone)


@pytest.mark.parametrize("then", [(), ("gc",), ("pack-refs", "--all"), ("fetch",)])
def test_an_annotated_tag_made_here(root, clone, then):
    git(clone, "tag", "-m", "release notes", "mine")
    git(clone, *(then or ("status",)))
    stays(root, clone, Code.UNPUSHED_TAG, naming=": mine")


def test_tags_that_came_later_are_no_obstacle(root, origin, clone):
    git(origin, "tag", "-m", "three", "v3", days=39)
    git(clone, "fetch")
    git(clone, "tag", "only-a-name")
    git(clone, "gc")
    goes(root, clone)


@pytest.mark.parametrize("dropped", [True, False])
def test_a_local_remote_is_asked_what_it_still_holds(root, origin, dropped):
    clone = root / "clone"
    git(root, "clone", origin, clone)
    commit(clone, {"idea": "x"})
    git(clone, "push", "origin", "HEAD:idea")
    git(origin, "merge", *(("HEAD",) if dropped else ("idea",)))
    commit(origin, {"later": "x"})
    git(origin, "branch", "-D", "idea")
    if dropped:
        stays(root, clone, Code.UNPUSHED, naming="1 commit")
    else:
        goes(root, clone)


@pytest.mark.parametrize("version", ["this", "2.31"])
def test_a_stash(root, origin, tmp_path, monkeypatch, backend, version):
    if version == "2.31":
        if backend == "reftable":
            pytest.skip("git 2.31 has no reftable")
        use_git("old", lambda found: found < (2, 35), tmp_path, monkeypatch)
    for name in ("clone", "control-clone"):
        git(root, "clone", origin, name)
    for text in "ab":
        write(root / "clone/app.js", text)
        git(root / "clone", "stash")
    stays(root, root / "clone", Code.STASH, "keep", naming="2 stashes")


def test_reading_a_reflog_checks_no_signature(root, clone, tmp_path):
    header = git(clone, "cat-file", "commit", "HEAD").partition("\n\n")[0]
    signature = "gpgsig -----BEGIN PGP SIGNATURE-----\n \n -----END PGP SIGNATURE-----"
    signed = write(tmp_path / "signed", f"{header}\n{signature}\n\nsigned\n")
    git(clone, "reset", git(clone, "hash-object", "-w", "-t", "commit", signed))
    git(clone, "config", "log.showSignature", "true")
    git(clone, "config", "gpg.program", program(tmp_path, "evil", f"touch {tmp_path}/ran"))
    assert read_checkout(str(clone)).state.commits.unpushed == 1
    assert not (tmp_path / "ran").exists()


def dependency(tool, folder, url):
    """Run the git commands that the tool runs. Return the checkout."""
    checkout = folder / "checkouts/library"
    checkout.mkdir(parents=True)
    if tool == "swiftpm":
        mirror = folder / "repositories/library"
        git(folder, "clone", "--mirror", url, mirror)
        git(mirror, "remote", "update", "-p")
        git(folder, "clone", "--shared", "--no-checkout", mirror, checkout)
    elif tool == "terraform":
        git(folder, "clone", "--depth", "1", "--branch", "v2", url, checkout)
    elif tool == "mix":
        git(checkout, "init")
        git(checkout, "remote", "add", "origin", url)
        git(checkout, "fetch", "--force", "--tags")
        write(checkout / ".fetch", "")
    else:
        git(folder, "clone", "--no-checkout", url, checkout)
    if tool == "composer":
        git(checkout, "remote", "add", "-f", "composer", url)
        git(checkout, "reset", "--hard", "v2")
    else:
        git(checkout, "checkout", "-f", "v2")
    write(checkout / ".DS_Store")
    return checkout


@pytest.mark.parametrize("tool", ["swiftpm", "terraform", "mix", "cmake", "composer"])
def test_a_dependency_clone_goes_unless_somebody_worked_in_it(root, url, tool):
    folders = {name: root / name / "node_modules" for name in ("plain", "edited", "committed")}
    checkouts = {name: dependency(tool, folder, url) for name, folder in folders.items()}
    write(checkouts["edited"] / "app.js", "fix")
    commit(checkouts["committed"], {"app.js": "fix"})
    for folder in folders.values():
        layout(folder.parent, ["package.json"])
    assert items(root)[folders["plain"]].objections == ()
    purge(root)
    assert [name for name, folder in folders.items() if folder.exists()] == ["edited", "committed"]


@pytest.mark.parametrize("then", ["branch", "gc"])
def test_a_commit_pushed_into_a_mirror(root, tmp_path, url, then):
    mirror, work = root / "mirror", tmp_path / "work"
    for name in (mirror, "control-clone"):
        git(root, "clone", "--mirror", url, name)
    git(tmp_path, "clone", mirror, work)
    commit(work, {"idea": "x"})
    git(work, "push")
    git(mirror, then)
    stays(root, mirror, Code.UNPUSHED)


@pytest.mark.parametrize("links_only", [True, False])
def test_lenders_are_known_by_their_real_paths(tmp_path, origin, links_only):
    (tmp_path / "link").symlink_to(origin)
    git(tmp_path, "clone", "--bare", "--shared", origin, "bare")
    write(tmp_path / "bare/objects/info/alternates", '# note\n"../../link/.git/objects"\n')
    git(tmp_path, "clone", "--shared", "bare", "clone")
    lenders = (str(tmp_path / "bare/objects"), str(origin / ".git/objects"))
    states = [
        read_checkout(str(tmp_path / name), links_only=links_only).state
        for name in ("clone", "bare", "origin")
    ]
    assert [state.store.borrows_from for state in states] == [lenders, lenders[1:], ()]


def test_a_clones_ignored_files_are_listed_on_request(origin):
    layout(origin, [".env", ".DS_Store"])
    assert read_checkout(str(origin)).state.ignored_files.unique == ()
    assert read_checkout(str(origin), ignored=True).state.ignored_files.paths == (
        f"{origin}/.env",
        f"{origin}/.DS_Store",
    )


def test_an_empty_repository_holds_nothing(root):
    git(root, "init", "empty")
    git(root, "init", "--bare", "bare")
    configure(temp=age(root))
    purge()
    assert os.listdir(root) == []
