"""Recognise by name the folders that are scratch, and files such as archives, dumps, databases and keys."""

import re
from collections.abc import Iterable
from dataclasses import replace

from hygiene_tui.core.facts.unproven import Valuable
from hygiene_tui.core.tools.ecosystem import BY_FIRST_BYTES, CACHE_TAG, REMADE, Rule
from hygiene_tui.core.tools.table import ECOSYSTEMS
from hygiene_tui.core.units import MB

KEEP_MARKER = ".hygiene-keep"
BARE_REPOSITORY = frozenset(("HEAD", "objects", "refs"))  # a folder that holds all of these
CACHE_SIGNATURE = b"Signature: 8a477f597d28d172789f06886806bc55"
DATABASE_RISK = "database copy"

_PLAIN = Rule(label="", proof=BY_FIRST_BYTES, needs_no_proof_in_tasks=True, has_common_name=True)
RULES = (
    *(rule for ecosystem in ECOSYSTEMS for rule in ecosystem.scratch),
    replace(_PLAIN, label="pgdata", names=("pgdata",), risk=DATABASE_RISK),
    replace(_PLAIN, label=".codex-tmp", names=(".codex-tmp",), has_common_name=False, way_back=REMADE),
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
    TAGGED_CACHE, way_back=None, review_reason="it is tagged as a cache, but no tool is known to fill it"
)

MODEL_FOLDER = re.compile(r"(?:models|datasets|spaces)--.+")  # one download in a cache like Hugging Face's


ARCHIVE = Rule(label="archive")
DUMP = Rule(label="database dump", risk=DATABASE_RISK)
ARCHIVE_BYTES = 50 * MB

_PACKED = r"(?:\.(?:gz|bz2|xz|zst))?"
_ARCHIVE = re.compile(rf"\.(?:tar{_PACKED}|tgz|tbz2?|txz|zip|7z|rar)$")
_DUMP = re.compile(rf"\.(?:dump|pgdump|pg_dump|rdb|bson){_PACKED}$|dump.*\.(?:sql|tar){_PACKED}$|\.sql\.\w+$")


def any_word(words: str) -> re.Pattern[str]:
    """Return a pattern for any of these `|`-separated words, or its plural, as a whole word."""
    return re.compile(rf"(?<![a-z])(?:{words})s?(?![a-z])")


_SAYS_DATABASE = any_word(r"db|database|pgdata|pg|postgres\w*|mysql|mongo\w*|redis|backup")
_SAYS_EVIDENCE = any_word("trace|report|log|screenshot|evidence|result|recording|video|transcript|har")
_SAYS_PRECIOUS = any_word(
    r"model|checkpoint|ckpt|weight|pth?|lora|adapter|embedding|dataset|data|corpus|label\w*|annotat\w+"
    r"|train\w*|photo|picture|original|upload|export|deliverable|submission|final|key|secret|wallet"
)
# Every name that `file_rule` can accept, found in a whole listing at once.
FILE_HINT = re.compile(
    r"\.(?i:tar|t[gx]z|tbz2?|zip|7z|rar|gz|bz2|xz|zst|sql|(?:pg_?)?dump|rdb|bson)(?![^\0])"
)
DATABASE_FILE = re.compile(
    r"\.(?:(?:db|sqlite3?|vscdb)(?:-journal)?|wal|rdb|mdb|ldb|sst|ibd|wt)$|-(?:wal|shm)$"
    r"|^ib_logfile\d|bin(?:log)?\.\d{6}$",
    re.IGNORECASE,
)
REPORTS = re.compile(
    r"(?:.*[-_])?(?:reports?|results?|screenshots?)"
    r"(?:[-_.].*)?|.*\.(?:log|png|svg|csv)|junit.*\.xml"
    r"|site|criterion|nextest|tarpaulin|llvm-cov|gatling|coverage"
)

BUNDLES = (".xcresult", ".xcarchive")  # folders that stand for one file
DATA_FOLDER_MARKERS = ("PG_VERSION", "ibdata1", "WiredTiger")
_ENDINGS = {
    Valuable.DUMP: r"(?:(?:pg_?)?dump|rdb|bson)(?:\.\w{2,3})?|sql\.(?:gz|bz2|xz|zst)",
    Valuable.KEY: r"pem|key|p8|p12|pfx|jks|keystore|ppk|snk|env|env\.[^\0]+|netrc|pgpass|tfvars",
    Valuable.DATABASE: r"(?:db3?|sqlite3?|duckdb|mdf|realm|aof)(?:-wal)?|tfstate(?:\.backup)?",
    Valuable.PRECIOUS: r"pth?|ckpt|safetensors|gguf|onnx|h5|keras|joblib|ipynb"
    r"|csv|tsv|parquet|docx|xlsx|qcow2|vmdk|vdi",
}
_NAMES = {
    Valuable.KEY: r"id_(?:rsa|ed25519|ecdsa|dsa)|kubeconfig"
    r"|(?:credentials|secrets?)(?:\.(?:json|ya?ml|toml|txt))?"
    r"|(?:client.secret|service.account)[^\0]*\.json",
    Valuable.DATABASE: "|".join(DATA_FOLDER_MARKERS),
    Valuable.PRECIOUS: r"(?:pytorch|adapter)_model[^\0]*\.bin|model[^\0]*\.pkl",
}


def _name_pattern(valuable: Valuable) -> re.Pattern[str]:
    choices = [rf"\.(?i:{_ENDINGS[valuable]})$"]
    if valuable in _NAMES:
        choices.append(rf"^(?:{_NAMES[valuable]})$")
    if valuable is Valuable.KEY:
        choices.append(r"keypair\.json$")
    return re.compile("|".join(choices))


_VALUABLES = {valuable: _name_pattern(valuable) for valuable in _ENDINGS}
# Each starts with a literal, which makes searching a whole listing quick.
_VALUABLE_ENDING = re.compile(rf"\.(?i:{'|'.join(_ENDINGS.values())})(?![^\0])")
_VALUABLE_NAME = re.compile(rf"\0(?:{'|'.join(_NAMES.values())})(?![^\0])")
_HARMLESS = re.compile(r"Thumbs\.db|cacert\.pem|\.env\.(?:example|sample|template)|.*\.d\.[cm]?ts")
_DOCUMENT = re.compile(
    r"\.(?:mdx?|rst|org|tex|docx?|xlsx?|pptx?|odt|ods|csv|tsv|parquet|patch|diff|psd|blend|sh|py)$"
    r"|^(?:notes?|todo|findings|ideas?|plan)\b",
    re.IGNORECASE,
)
_EVIDENCE = re.compile(r"\.(?:pdf|txt|html?|png|jpe?g|gif|webp|svg|log|out|output|har|ipynb)$", re.IGNORECASE)
_SOURCE = re.compile(
    r"\.(?:[jt]sx|ts|vue|svelte|astro|s[ac]ss|rb|erb|php|go|rs|c|cc|cpp|cxx|h|hpp|cu|m|f90|java|kt|scala|swift"
    r"|cs|exs?|dart|lua|r|jl|tf|sql|proto)$|^(?:ci|pipeline|compose)\.ya?ml$|^(?:Dockerfile|Jenkinsfile|CMakeLists\.txt)$",
    re.IGNORECASE,
)
_IN_ARCHIVES = re.compile(
    r"\.(?:csv|tsv|parquet|arrow|jsonl|npy|npz|pkl|jpe?g|heic|mp4|mov|wav|pdf|tex|trace|har)$|(?:^|/)(?:\.git|screenshots)/",
    re.I,
)
_DOWNLOADED = re.compile(r"(?:^|/)(?:node_modules|site-packages)/")


def file_rule(path: str, length: int) -> Rule | None:
    """Return the rule for an archive or a dump, by its path inside the task. Archived evidence has none."""
    name = path.rpartition("/")[2].lower()
    if (_DUMP.search(name) and FILE_HINT.search(name)) or (
        name.endswith(".sql") and (length > MB or "backup" in name)
    ):
        return DUMP
    said = as_words(path)
    if length <= ARCHIVE_BYTES or not _ARCHIVE.search(name) or _SAYS_EVIDENCE.search(said):
        return None
    return DUMP if _SAYS_DATABASE.search(said.rpartition("/")[2]) else ARCHIVE


def archive_is_precious(path: str, members: Iterable[str]) -> bool:
    """Whether its path inside the task, or a member's name, speaks of models, data or secrets."""
    return bool(_SAYS_PRECIOUS.search(as_words(path))) or any(
        valuable(name.rpartition("/")[2]) or _IN_ARCHIVES.search(name) or _DUMP.search(name)
        for name in members
        if not _DOWNLOADED.search(name)
    )


def speaks_of_data(name: str) -> bool:
    """Whether a word of the lower-case name is one such as `backup`, `dataset` or `export`."""
    return bool(_SAYS_PRECIOUS.search(name) or _SAYS_DATABASE.search(name))


def as_words(path: str) -> str:
    """Return the path in lower case, with `testResults` as `test-results`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "-", path).lower()


def may_hold_valuables(listing: str) -> bool:
    """Return False only if no name in the listing is `valuable`. Each name follows a NUL."""
    return bool(_VALUABLE_ENDING.search(listing) or _VALUABLE_NAME.search(listing) or "keypair" in listing)


def valuable(name: str) -> Valuable | None:
    """Return what the name suggests, if it is that of a secret, a database, a dump, a model or a notebook."""
    found = next((valuable for valuable, pattern in _VALUABLES.items() if pattern.search(name)), None)
    return None if not found or _HARMLESS.fullmatch(name) else found


def looks_like_work(entry: str, name: str) -> bool:
    """Whether a file of this name, in this ignored entry of a checkout, is a log, a report or a document."""
    return bool(name.endswith(".log") or _SAYS_EVIDENCE.search(as_words(entry)) or _DOCUMENT.search(name))


def is_evidence(name: str) -> bool:
    """Whether the name is that of a document, an image or a log."""
    return bool(_DOCUMENT.search(name) or _EVIDENCE.search(name))


def is_authored(name: str) -> bool:
    """Whether the name is that of a document or a source file."""
    return bool(_DOCUMENT.search(name)) or is_source(name)


def is_source(name: str) -> bool:
    return bool(_SOURCE.search(name))
