"""The catalogue entry for Python: environments, and the caches of checkers, installers and models."""

from dataclasses import replace

from hygiene_tui.core.tools.ecosystem import (
    CACHE_TAG,
    HEX,
    REMADE,
    TAG,
    Cache,
    ContentType,
    Ecosystem,
    Proof,
    Rule,
    SharingAdvice,
    unpacked,
)

RUNNERS = {"uv.lock": "uv run", "poetry.lock": "poetry run", "pdm.lock": "pdm run", "Pipfile": "pipenv run"}
# What pytest leaves of a past run: a numbered folder for each test.
PAST_TEST_RUN = Proof(layout=r"(?:popen-gw\d+/)?(?:[^/]+\d/.*|[^/]+current)|\.lock")

_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "requirements*.txt", "Pipfile")
_PROJECT = (*_MANIFESTS, "tox.ini", "uv.lock")
_BY_RECORD = Proof(
    contents=ContentType.PYTHON_PACKAGES,
    records=rf"pyvenv\.cfg|{TAG}|\.gitignore|\.lock|lib64"
    r"|lib/[^/]+/site-packages/(?:_virtualenv\.(?:py|pth)|[^/]+\.virtualenv)"
    r"|bin/(?:(?:de)?[aA]ctivate(?:_this\.py|\.\w+)?|python[\d.]*|pydoc\.bat)",
)
_ENVIRONMENT = Rule(
    label="virtualenv",
    is_environment=True,
    holds=("pyvenv.cfg",),
    proof=_BY_RECORD,
    own_names=rf"bin|etc|include|lib|lib64|man|share|pyvenv\.cfg|{TAG}|\.(?:gitignore|lock|DS_Store|hygiene-.*)",
)
# The folder of tox or nox has an environment for each kind of test.
_OF_TESTS = replace(
    _BY_RECORD,
    records=rf"{_BY_RECORD.records}|\.tox-info\.json|file\.lock|log/\d+-[^/]+\.log|\.pytest_cache/.*",
)
_TEST_RUNNER = Proof(records=rf"{TAG}|\.gitignore", inner=((r"(?!\.tmp$)[^/]+", _OF_TESTS),))
_BY_CONDA = Proof(
    contents=ContentType.CONDA_PACKAGES,
    records=rf"{TAG}|\.gitignore|\.condarc|conda-meta/(?:history|created_at|\.?pixi[\w-]*)",
)
_CONDA = Rule(label="conda environment", is_environment=True, needs_opt_in=True)
_UV = Proof(
    layout=rf"[a-z-]+-v\d+/.*(?:\.(?:http|rev|msgpack|rkyv|lock|whl)|/\.git(?:ignore)?)"
    # uv adds a folder now and then. Only these hold anything that people run or edit.
    rf"|(?!(?:archive|sdists|environments|builds|git)-)[a-z-]+-v\d+/.*|{TAG}|\.gitignore|\.lock",
    inner=((r"archive-v\d+/[^/]+", _BY_RECORD), *unpacked(r"sdists-v\d+/.*/src")),
    own_links=True,
)
# Those of mypy, ruff and pytest.
_CHECKERS = Proof(
    layout=r"\d+\.\d+/(?:.*\.(?:data|meta|meta_ex)\.(?:json|ff)|cache[.\d]*\.db|@plugins_snapshot\.json)"
    rf"|\d[\d.]*/\d+|v/cache/\w+|{TAG}|\.gitignore|README\.md"
)

PYTHON = Ecosystem(
    name="Python",
    disk_filling_commands=r"(?:python |uv )?pip (?:install|download|wheel|sync)"
    r"|uv (?:sync|add|venv|build|(?:tool|python) install)"
    r"|python (?:venv|build)|virtualenv|(?:poetry|pipenv|pdm|pipx) (?:install|add|sync|update|build)"
    r"|(?:conda|mamba|micromamba)(?: env)? (?:install|create)",
    sharing_advice=(
        SharingAdvice("virtualenv", "uv.lock", "uv install", "a cache on the same disk would share them"),
        SharingAdvice("virtualenv", "poetry.lock", "Poetry install", "uv would share them"),
        SharingAdvice("virtualenv", "requirements.txt", "pip install", "uv would share them"),
    ),
    manifests=_MANIFESTS,
    lockfiles=("uv.lock", "poetry.lock", "Pipfile.lock", "pdm.lock", "requirements.txt"),
    scratch=(
        replace(_ENVIRONMENT, beside=_PROJECT),
        replace(_ENVIRONMENT, names=(".venv", "venv", "env"), holds=("pyvenv.cfg", CACHE_TAG)),
        replace(
            _ENVIRONMENT,
            holds=("pyvenv.cfg", "bin", "lib"),
            review_reason="no manifest beside it says where its packages came from",
        ),
        Rule(
            label="python tests",
            is_environment=True,
            names=(".tox", ".nox"),
            beside=(*_PROJECT, "noxfile.py"),
            proof=_TEST_RUNNER,
            way_back="the next test run makes it again",
        ),
        replace(_CONDA, holds=("conda-meta",), beside=("environment*.y*ml", *_PROJECT), proof=_BY_CONDA),
        replace(
            _CONDA,
            names=("envs",),
            inside=".pixi",
            proof=Proof(inner=(("[^/]+", _BY_CONDA),)),
            way_back="pixi install",
        ),
        Rule(label="__pycache__", names=("__pycache__",), way_back="Python makes it again"),
        Rule(
            label="tagged cache",
            names=(".mypy_cache", ".pytest_cache", ".ruff_cache", ".tox"),
            holds=(CACHE_TAG,),
            proof=_CHECKERS,
            way_back=REMADE,
        ),
        Rule(label="tagged cache", holds=(CACHE_TAG, "archive-v0"), proof=_UV, way_back=REMADE),
    ),
    caches=(
        Cache(
            name="uv cache",
            places=("$UV_CACHE_DIR", "%cache/uv"),
            holds=rf"[a-z-]+-v\d+/|{TAG}|\.gitignore|\.lock|\.tmp\w+/?",
            signs=(CACHE_TAG,),
            proof=_UV,
            command=("uv", "cache", "clean", "--no-config", "--cache-dir={path}"),
            env={"UV_NO_CACHE": "0", "UV_LOCK_TIMEOUT": "30"},
        ),
        Cache(
            name="pip cache",
            places=("$PIP_CACHE_DIR", "%cache/pip"),
            holds=rf"http(-v\d+)?/|wheels/|selfcheck(/|\.json)|{TAG}",
            signs=("http*/[0-9a-f]/[0-9a-f]", "wheels/[0-9a-f][0-9a-f]/[0-9a-f][0-9a-f]"),
            proof=Proof(
                layout=rf"(?:http(?:-v\d+)?|selfcheck)(?:/{HEX}+)+(?:\.body)?"
                rf"|wheels/(?:{HEX}+/){{4}}(?:[^/]+\.whl|origin\.json)|{TAG}"
            ),
            way_back="the next install downloads or builds what it needs",
        ),
        Cache(
            name="Poetry cache",
            places=("$POETRY_CACHE_DIR/cache", "%cache/pypoetry/cache"),
            holds=r"repositories/",
            signs=("repositories/*/_http", "repositories/*/[0-9a-f][0-9a-f]"),
            proof=Proof(layout=rf"repositories/[^/]+(?:/_http)?(?:/{HEX}+)+(?:\.body|\.lock)?"),
        ),
        Cache(
            name="Poetry downloads",
            places=("$POETRY_CACHE_DIR/artifacts", "%cache/pypoetry/artifacts"),
            holds=r"[0-9a-f]{2}/",
            signs=("??/??/??",),
            proof=Proof(layout=rf"(?:{HEX}+/){{4}}[^/]+\.(?:whl|tar\.gz|zip)"),
        ),
        Cache(
            name="Hugging Face cache",
            places=("$HF_HUB_CACHE", "$HUGGINGFACE_HUB_CACHE", "$HF_HOME/hub", "%cache/huggingface/hub"),
            holds=rf"[a-z]+--.*/|\.locks/|blobs/|version\w*\.txt|tmp\w+|{TAG}",
            signs=("*--*/snapshots",),
            proof=Proof(layout=rf"(?:[^/]+/)?blobs(?:/{HEX}+)+(?:\.incomplete)?|\.locks/.*", own_links=True),
            way_back="the next use downloads what is still published",
            caution="a model that was withdrawn, or is gated, may not download again",
        ),
    ),
)
