"""Names as real tools make them."""

import random
import string
import uuid
from fnmatch import fnmatchcase

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hygiene_tui.core.look_alikes import look_alikes

MKTEMP, TEMPFILE = string.ascii_letters + string.digits, string.ascii_lowercase + string.digits + "_"


def word(generator, alphabet, length):
    return "".join(generator.choices(alphabet, k=length))


@pytest.mark.parametrize(
    ("pattern", "name"),
    [
        (".<hex>-00000000.so", lambda r, n: f".{r.getrandbits(64):016x}-00000000.so"),
        ("core.<n>", lambda r, n: f"core.{n * 37}"),
        ("[x]frame<n>.png", lambda r, n: f"[x]frame{n}.png"),
        ("<hex>-<hex>-<hex>-<hex>-<hex>.txt", lambda r, n: f"{uuid.UUID(int=r.getrandbits(128))}.txt"),
        ("tmp.<random>", lambda r, n: f"tmp.{word(r, MKTEMP, 10)}"),
        ("tmp<random>", lambda r, n: f"tmp{word(r, TEMPFILE, 8)}"),
        ("_MEI<random>", lambda r, n: f"_MEI{word(r, MKTEMP, 6)}"),
        (
            "playwright_chromiumdev_profile-<random>",
            lambda r, n: f"playwright_chromiumdev_profile-{word(r, MKTEMP, 6)}",
        ),
    ],
)
def test_a_family_is_one_group_whose_glob_takes_it_and_nothing_else(pattern, name):
    generator = random.Random(1)
    family, others = [name(generator, number) for number in range(300)], ["README.md", "tmp", "core.py"]
    ((found, glob, members),) = look_alikes([*others, *family])
    assert (found, members) == (pattern, family)
    assert [name for name in (*others, *family) if fnmatchcase(name, glob)] == family


def test_ordinary_names_form_no_group():
    assert look_alikes(dir(str) + dir(random)[:40] + [f"v{number}" for number in range(19)]) == []


@given(st.sets(st.text("ab1Z._-[*", min_size=1, max_size=4), min_size=60, max_size=120))
def test_no_name_is_in_two_groups(names):
    members = [name for _, _, group in look_alikes(sorted(names)) for name in group]
    assert len(members) == len(set(members))
