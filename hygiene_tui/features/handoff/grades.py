"""Grade a project's modules."""

import re
from collections.abc import Mapping, Sequence

from hygiene_tui.core.paths import within
from hygiene_tui.features.handoff.results import MARKER, Check, CheckResult, Finding, ModuleGrade, Severity

RULE = (
    "From 100, a failed check costs 50, an error 15, a warning 8, and a marker 1 (20 at most)."
    " While the project's build or tests fail, a module that their output names has failed,"
    " unless its own check passes, and every other module loses 15."
)
_MODULE_HOMES = ("src", "packages", "apps", "crates", "services", "libs", "internal", "cmd")


def modules_of(files: Sequence[str]) -> list[str]:
    """Return the top folders; under `src`, `packages` and the like, the next level."""
    folders = (path.split("/")[:-1] for path in files if not path.startswith("."))
    return sorted(
        {"/".join(names[: 2 if names[0] in _MODULE_HOMES else 1]) if names else "." for names in folders}
    )


def graded(
    own_checks: Mapping[str, CheckResult],
    *,
    project_checks: Sequence[Check],
    files: Sequence[str],
    findings: Sequence[Finding],
    before: Mapping[str, int],
) -> tuple[ModuleGrade, ...]:
    """Return the modules, worst first, scored by RULE."""
    deepest_first = sorted(own_checks, key=len, reverse=True)
    broken = [it for it in project_checks if it.name in ("build", "tests") and it.result is CheckResult.FAIL]

    def home(path: str) -> str:
        return next((module for module in deepest_first if within(path, module)), ".")

    homes, modules = [home(path) for path in files], []
    for path, check in own_checks.items():
        named = any(re.search(rf"(?<![\w.-]){re.escape(path)}/\w", it.output) for it in broken if path != ".")
        result = CheckResult.FAIL if named and check is CheckResult.UNCHECKED else check
        own = [finding for finding in findings if home(finding.path) == path]
        errors, warnings = (
            sum(each.severity is level for each in own) for level in (Severity.ERROR, Severity.WARNING)
        )
        markers = sum(each.kind == MARKER for each in own)
        for_checks = 50 if result is CheckResult.FAIL else 15 if broken else 0
        modules.append(
            ModuleGrade(
                path=path,
                files=homes.count(path),
                faults=errors + warnings,
                markers=markers,
                check=result,
                score=max(0, 100 - for_checks - 15 * errors - 8 * warnings - min(markers, 20)),
                before=before.get(path),
            )
        )
    return tuple(sorted(modules, key=lambda module: (module.score, module.path)))
