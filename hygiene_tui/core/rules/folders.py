"""The folders that count as scratch: those of each ecosystem, and those that belong to none."""

import re
from dataclasses import replace

from hygiene_tui.core.tools.ecosystem import BY_FIRST_BYTES, CACHE_TAG, REMADE, Rule
from hygiene_tui.core.tools.table import ECOSYSTEMS

KEEP_MARKER = ".hygiene-keep"
BARE_REPOSITORY = frozenset(("HEAD", "objects", "refs"))  # a folder that holds all of these
CACHE_SIGNATURE = b"Signature: 8a477f597d28d172789f06886806bc55"
DATABASE_RISK = "database copy"

_PLAIN = Rule(label="", proof=BY_FIRST_BYTES, needs_no_proof_in_tasks=True, plain_word=True)
RULES = (
    *(rule for ecosystem in ECOSYSTEMS for rule in ecosystem.scratch),
    replace(_PLAIN, label="pgdata", names=("pgdata",), risk=DATABASE_RISK),
    replace(_PLAIN, label=".codex-tmp", names=(".codex-tmp",), plain_word=False, way_back=REMADE),
    replace(_PLAIN, label="builds", names=("builds",), way_back="run the build again"),
    replace(
        _PLAIN,
        label="dev-runtime",
        names=("dev-runtime",),
        way_back="start the development environment again",
    ),
)
# People also tag a folder just to keep it out of backups, so these rules yield to every other.
TAGGED_CACHE = Rule(label="tagged cache", holds=(CACHE_TAG,), proof=BY_FIRST_BYTES, way_back=REMADE)
TAGGED_FOLDER = replace(
    TAGGED_CACHE, way_back=None, doubt="it is tagged as a cache, but no tool is known to fill it"
)

MODEL_FOLDER = re.compile(r"(?:models|datasets|spaces)--.+")  # one download in a cache like Hugging Face's
