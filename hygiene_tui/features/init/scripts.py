"""Choose a project's checks among its named scripts: package.json's, a Makefile's or pixi's."""

import re
from collections.abc import Mapping

Commands = dict[str, str]
Scripts = Mapping[str, str]  # each one's text, with the names of those that run before it

# For each check, the likeliest first.
NAMES = {
    "build": ("build", "all"),
    "tests": (
        "test",
        "tests",
        "test:all",
        "test-all",
        "test:ci",
        "test:run",
        "test:once",
        "test:unit",
        "check",
    ),
    "startup": ("start", "dev", "serve", "run"),
}
_PLACEHOLDER = "no test specified"
# It never ends, and never listens.
_WATCHER = re.compile(
    r"\b(?:tsc|rollup|tsup|tsdown|esbuild|babel|webpack|vite build)\b.* (?:-\w*w|--watch)\b"
    r"|\b(?:jest|vitest|mocha|ava|test)\b[^&;\n]* --watch(?:All)?(?![\w-]|[= ]false)"
    r"|\bvitest (?:watch|dev)\b|\b(?:ptw|pytest-watch(?:er)?)\b"
)
_ALIAS = re.compile(r"(?:p?npm|yarn|bun)(?: run)? (\S+)")
_TEST_RUNNER = re.compile(
    r"(?<![\w.-])(?:vitest|jest|mocha|ava|karma|pytest|ptw|(?:bun|deno|playwright|cargo|go) test|node --test)"
    r"(?![\w./-])"
)
# A site that is the project itself, such as a bare `docusaurus start`, does not match.
_DOCS_SITE = re.compile(
    r"\b(?:mkdocs|sphinx-autobuild|storybook|typedoc)\b|\bcd (?:\./)?(?:site|www)\b"
    r"|(?<!--ignore)(?<!--watch)[\s=](?:[\w.@-]+/)*(?:docs?|documentation|website)(?:[:/]\S*)?(?![^\s;&)])"
)
_INSTALLS = re.compile(
    r"(?<![a-z-])install(?![a-z])|\b(?:uv|pip|pdm|rye|pipenv|poetry)\)?[ -](?:sync|add|venv)\b|-m venv\b"
    r"|\b(?:p?npm|yarn|bun)\)? (?:ci|i|add|link)\b|\b(?:yarn|bundle)[ \t]*(?:$|&&|;|--frozen)|\bvirtualenv "
    r"|\b(?:setup\.py|maturin) develop|\bgo (?:get|mod)\b|(?:conda|mamba) (?:env )?(?:create|update)"
    r"|/(?:setup|bootstrap)(?:[-_]\w+)?(?:\.sh)?(?!\S)",
    re.IGNORECASE | re.MULTILINE,
)


def choose(scripts: Scripts) -> dict[str, str]:
    """Return the name of the script for each check that has one."""
    chosen = {}
    for check, names in NAMES.items():
        usable = [name for name in names if name in scripts and _can_finish(name, scripts)]
        if check == "startup":
            usable = [name for name in usable if _starts_the_project(name, scripts)]
        if usable:
            chosen[check] = usable[0]
    return chosen


def commands(scripts: Scripts, runner: str) -> Commands:
    return {check: f"{runner} {name}" for check, name in choose(scripts).items()}


def _can_finish(name: str, scripts: Scripts) -> bool:
    """Return whether it is neither a placeholder nor a watcher, nor another name for one."""
    texts = [scripts[name]]
    if alias := _ALIAS.fullmatch(texts[0].partition("\n")[0]):
        texts.append(scripts.get(alias[1], ""))
    return not any(_PLACEHOLDER in text or _WATCHER.search(text) for text in texts)


def _starts_the_project(name: str, scripts: Scripts) -> bool:
    """`dev` and `start` often install packages, run the tests or serve the documentation instead."""
    if any(map(_INSTALLS.search, _reached(name, scripts))):
        return False
    # A build that comes first may well run the tests, or write the documentation.
    texts = _reached(name, {other: text for other, text in scripts.items() if other not in NAMES["build"]})
    return not any(_TEST_RUNNER.search(text) or _DOCS_SITE.search(text) for text in texts)


def _reached(name: str, scripts: Scripts) -> list[str]:
    """Return the text of the script, and of each one that it names, at any depth."""
    names = [name]
    for reached in names:
        names += {word for word in re.split(r"[\s;&|]+", scripts[reached]) if word in scripts} - {*names}
    return [scripts[reached] for reached in names]
