"""Group the tasks, worktrees and logs of a scan by project, with each byte counted once."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from hygiene_tui.core.facts.sessions import Session
from hygiene_tui.core.facts.usage import Category
from hygiene_tui.core.facts.world import session_id
from hygiene_tui.core.item import Item, ItemType
from hygiene_tui.core.ledger import ByteLedger, bytes_by_task
from hygiene_tui.core.paths import PathSet, name_of
from hygiene_tui.core.roots import Origin, Root
from hygiene_tui.core.snapshot import Growth, ScanResult, Snapshot, Task
from hygiene_tui.engine.accounting import category_of, with_worktrees
from hygiene_tui.system.git import remotes


@dataclass(frozen=True, slots=True)
class Project:
    """A repository with all that belongs to it; or another root, the caches, or the agents' data."""

    key: str
    name: str
    path: str  # empty for a group that is no folder
    size: int
    frees: int  # what a bulk selection could take
    worktrees: int
    tasks: tuple[Task, ...]  # the biggest first
    newest: float
    growth: Growth | None = None
    sessions: tuple[Session, ...] = ()

    @property
    def agents(self) -> int:
        return sum(session.state == "running" for session in self.sessions)

    @property
    def memory(self) -> int:
        return sum(session.memory for session in self.sessions)


class _AgentFolders:
    """Finds the project of an agent's log or temp folder: by its session, or by a folder named after it."""

    def __init__(self, worked_in: Mapping[str, str], repositories: Mapping[str, str]) -> None:
        checkouts = PathSet(repositories)
        self._named = {re.sub(r"[^A-Za-z0-9]", "-", path): owner for path, owner in repositories.items()}
        for session, folder in worked_in.items():
            if checkout := checkouts.above(folder):
                self._named[session] = repositories[checkout]

    def project_of(self, path: str) -> str:
        names = (session_id(path), *path.split("/")) if self._named else ()
        return next((self._named[name] for name in names if name in self._named), "")


@dataclass(frozen=True, slots=True)
class Owners:
    """What a scan says of the projects. `projects` adds what changes by the second."""

    found: tuple[Project, ...] = ()
    sizes: Mapping[str, int] = field(default_factory=dict)  # by `Task.key`; they add up
    frees: Mapping[str, int] = field(default_factory=dict)
    by_folder: Mapping[str, Project] = field(default_factory=dict)
    folders: PathSet = field(default_factory=PathSet)
    worktrees: frozenset[str] = frozenset()
    by_path: Mapping[str, int] = field(default_factory=dict)  # bytes
    by_session: Mapping[str, int] = field(default_factory=dict)  # bytes in what is named after its id
    worked_in: _AgentFolders = field(default_factory=lambda: _AgentFolders({}, {}))

    def of(self, path: str) -> Project | None:
        return self.by_folder.get(self.folders.above(path) or "")

    def owned_by(self, session: Session) -> int:
        """Return the bytes of its scratch, temp folder and logs, and the worktrees that it left or is in."""
        paths = {path for path, _ in session.left.worktrees} if session.left else set()
        here = self.folders.above(session.folder) or ""
        if here in self.worktrees and not session.is_over:
            paths.add(here)
        if session.run:
            paths.add(session.run.folder)
        named = self.by_session.get(session.session_id, 0) if session.session_id else 0
        return named + sum(
            self.by_path.get(folder, 0) for path in paths for folder in self.folders.below(path)
        )

    def projects(self, snapshot: Snapshot) -> list[Project]:
        """Return the projects, each with its growth and its sessions."""
        sessions = defaultdict[str, list[Session]](list)
        for session in snapshot.sessions:
            if owner := self.of(session.folder):
                sessions[owner.key].append(session)
        grown = {key for usage in snapshot.usage if usage.change for key in usage.change.by_project}

        def current(project: Project) -> Project:
            if project.key not in grown and project.key not in sessions:
                return project
            growth = snapshot.growth(lambda change: change.by_project.get(project.key))
            return replace(project, growth=growth, sessions=tuple(sessions[project.key]))

        return [current(project) for project in self.found]

    def growth(self, own: Mapping[str, int], earlier: Mapping[str, str]) -> tuple[Counter[str], Counter[str]]:
        """Return the changes at these paths by the key of their task, and by that of their project.

        `earlier` has the project of each task at the start, since a task that is gone has none now.
        """
        by_task, by_project = Counter[str](), Counter[str]()
        tasks = {task.path: task for project in self.found for task in project.tasks if not task.owner}
        logs = {
            (task.path, task.owner): task for project in self.found for task in project.tasks if task.owner
        }
        folders = PathSet([*earlier, *tasks])
        for path, change in own.items():
            folder = folders.above(path) or ""
            if folder not in tasks and earlier.get(folder):
                by_project[earlier[folder]] += change
                continue
            if task := logs.get((folder, self.worked_in.project_of(path))):
                by_task[task.key] += change
                by_project[task.owner] += change
            elif task := tasks.get(folder):
                by_task[task.key] += change
                by_project[self.by_folder[folder].key] += change
        return by_task, by_project


_last_owners: tuple[ScanResult | None, Owners] = (None, Owners())


def owners(found: ScanResult) -> Owners:
    """The engine and each report ask about the same scan in turn, so the last answer is kept."""
    global _last_owners
    asked, answer = _last_owners
    if asked is not found:
        answer = _owners(found)
        _last_owners = found, answer
    return answer


def _owners(found: ScanResult) -> Owners:
    tasks, repositories = with_worktrees(found), _repositories(found)
    sizes = bytes_by_task(tasks, found.sizes)
    checkouts, worked_in = PathSet(repositories), _AgentFolders(found.worked_in, repositories)

    def owner(task: Task) -> str:
        root, category = task.scan_unit.root, category_of(task.scan_unit.root)
        if checkout := checkouts.above(task.path):
            return repositories[checkout]
        if task.without_git:
            return task.path
        if root.behaviour.is_one_task and root.preset:  # a run's or a session's scratch
            return worked_in.project_of(task.path) or "runs and sessions"
        if category is Category.AGENT_DATA:
            return worked_in.project_of(task.path) or category
        return root.path if category is Category.TASKS else category

    owner_of = {task.key: task.owner or owner(task) for task in tasks}
    task_at = {task.path: task for task in sorted(tasks, key=lambda task: task.is_whole_folder)}
    held, logs = _items_by_task(found.items, tasks, task_at, worked_in)
    by_key = {task.key: task for task in tasks}
    for (key, project), items in logs.items():  # a tool keeps the logs of all projects together
        size = min(sizes[key], sum(item.size for item in items))
        part = _logs_as_task(by_key[key], project, items, size)
        tasks.append(part)
        sizes[key] -= size
        sizes[part.key] = size
        owner_of[part.key] = project
        held[part.key] = items
    members = defaultdict[str, list[Task]](list)
    emptied = {key for key, _ in logs if not sizes[key]}
    for task in sorted(tasks, key=lambda task: (-sizes[task.key], task.key)):
        if task.key not in emptied:
            members[owner_of[task.key]].append(task)
    selection = ByteLedger(found.items)
    can_go = {key: [item for item in items if item.may_be_planned] for key, items in held.items()}
    worktrees = Counter(repositories.get(tree.path) for tree in found.worktrees)
    projects = {
        key: Project(
            key=key,
            name=_name(key, own[0].scan_unit.root),
            path=key if key.startswith("/") else "",
            size=sum(sizes[task.key] for task in own),
            frees=selection.freed_with(item for task in own for item in can_go.get(task.key, ())),
            worktrees=worktrees[key],
            tasks=tuple(own),
            newest=max(task.newest for task in own),
        )
        for key, own in members.items()
    }
    by_folder = {path: owner_of[task.key] for path, task in task_at.items()} | repositories
    by_folder = {key: key for key in projects if key.startswith("/")} | by_folder
    by_session = Counter[str]()
    for item in found.items:
        if item.root.origin is Origin.AGENT and item.item_type in (ItemType.LOG, ItemType.FOLDER):
            by_session[session_id(item.path)] += item.size
    return Owners(
        found=tuple(sorted(projects.values(), key=lambda project: (-project.size, project.key))),
        sizes=sizes,
        frees={key: selection.freed_with(items) for key, items in can_go.items()},
        by_folder={path: projects[key] for path, key in by_folder.items() if key in projects},
        folders=PathSet(by_folder),
        worktrees=frozenset(tree.path for tree in found.worktrees),
        by_path={path: sizes[task.key] for path, task in task_at.items()},
        by_session=by_session,
        worked_in=worked_in,
    )


def _items_by_task(
    items: Sequence[Item], tasks: Sequence[Task], task_at: Mapping[str, Task], worked_in: _AgentFolders
) -> tuple[dict[str, list[Item]], dict[tuple[str, str], list[Item]]]:
    """Return the items by their task's key. An agent's logs of a known project come apart, by both keys."""
    folders, of_unit = PathSet(task_at), {task.scan_unit: task for task in tasks}
    held, logs = defaultdict[str, list[Item]](list), defaultdict[tuple[str, str], list[Item]](list)
    for item in items:
        is_log = item.item_type is ItemType.LOG
        task = of_unit.get(item.scan_unit) if is_log else task_at.get(folders.above(item.path) or "")
        if not task:
            continue
        if is_log and item.root.preset and (project := worked_in.project_of(item.path)):
            logs[task.key, project].append(item)
        else:
            held[task.key].append(item)
    return held, logs


def _logs_as_task(folder: Task, project: str, logs: Sequence[Item], size: int) -> Task:
    """Return a task for one project's part of a folder of logs."""
    return replace(
        folder,
        size=size,
        scratch=size,
        files=len(logs),
        newest=max(log.newest for log in logs),
        expires=min(log.expires for log in logs),
        owner=project,
    )


def _repositories(found: ScanResult) -> dict[str, str]:
    """Return the project of each checkout that has one. A lone repository in a task belongs to its root."""
    mains = {git.path: (git, task) for task in found.tasks for git in task.checkouts if not git.linked}
    projects = {tree.git.repository for tree in found.worktrees if tree.git.common_dir}
    projects |= {path for path, (_, task) in mains.items() if _is_a_persons(path, task)}
    clones = {item.path for item in found.items if item.kind == "clones"}
    first: dict[str, str] = {}  # by remote
    owner = {path: path for path in projects}
    for path in sorted(mains, key=lambda path: (path not in projects, path in clones, len(path), path)):
        git, task = mains[path]
        remote = remotes.project_of(git.store.remote_url, path) if git.store.remote_url else git.common_dir
        if original := first.get(remote):
            if path == task.path or path in projects:
                owner[path] = original
        elif path in projects:
            first[remote] = first[git.common_dir] = path
    return owner | {
        worktree.path: owner[worktree.git.repository]
        for worktree in found.worktrees
        if worktree.git.common_dir
    }


def _is_a_persons(checkout: str, task: Task) -> bool:
    root = task.scan_unit.root
    return checkout == task.path and (
        root.behaviour.holds_repositories or root.is_shared or root.path == checkout
    )


def _name(key: str, root: Root) -> str:
    is_a_tools = key == root.path and root.preset and not root.behaviour.holds_repositories
    return root.preset if is_a_tools else name_of(key.removesuffix("/.bare")).removesuffix(".git")
