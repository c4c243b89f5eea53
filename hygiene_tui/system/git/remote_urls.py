"""Make the address of a remote safe to show, and comparable with another."""

import re
from collections.abc import Iterable, Mapping

from hygiene_tui.system.git import git_files

_URL = re.compile(r"(?P<scheme>(?:\w+::)?[\w+.-]+)://(?:(?P<login>[^/]*)@)?(?P<rest>[^?#]*)")
_USUAL_PORT = re.compile(r":(?:22|80|443|9418)$")


def remote_names(config: Mapping[str, str]) -> list[str]:
    return [
        key[len("remote.") : -len(".url")]
        for key in config
        if key.startswith("remote.") and key.endswith(".url")
    ]


def main_remote(names: Iterable[str]) -> str:
    """Return `origin` if it is among the names, else the first, else nothing."""
    return min(names, key=lambda name: name != "origin", default="")


def main_url(config: Mapping[str, str], repository: str) -> str:
    """Return the main remote's address without credentials, a folder as an absolute path; or nothing."""
    url = config.get(f"remote.{main_remote(remote_names(config))}.url", "")
    if not url:
        return ""
    return git_files.local_path(url, repository) or without_credentials(url)


def without_credentials(url: str) -> str:
    """Return the address without password or token. Only ssh keeps its user, which is no secret."""
    if not (found := _URL.match(url)):
        return url
    user = (found["login"] or "").partition(":")[0] if "ssh" in found["scheme"] else ""
    login = f"{user}@" if user else ""
    return f"{found['scheme']}://{login}{found['rest'].partition('?')[0]}"


def project_of(url: str, repository: str) -> str:
    """Return one spelling for all the addresses of a remote: its git folder, or `host/path`."""
    if folder := git_files.local_path(url, repository):
        return git_files.remote_git_dir(folder)
    if found := _URL.match(url):
        host, _, path = found["rest"].partition("/")
    else:  # user@host:path
        login, _, path = url.partition(":")
        host = login.rpartition("@")[2]
    return f"{_USUAL_PORT.sub('', host).lower()}/{path.strip('/').removesuffix('.git')}"
