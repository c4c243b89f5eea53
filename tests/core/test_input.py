"""Configuration as people save it, and arguments as they type them."""

import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import DAY, as_json, configure, expired_task, hygiene, layout, refused, thresholds, write
from hygiene_tui.core.config import toml
from hygiene_tui.core.config.reader import read_config
from hygiene_tui.core.errors import UsageError
from hygiene_tui.core.units import parse_age, parse_size
from hygiene_tui.harness.handoff.project import parse_project

ENV = {"HOME": "/home/op"}
CLEAN = '[thresholds]\nlow = "100GB"\n[[roots]]\npath = "/home/op/out"\nkind = "temp"\nmax_age = "2d"\n'


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        *(
            CLEAN.replace(*change).encode()
            for change in [
                ("/home/op", "~"),
                ("/home/op", "$HOME"),
                ("/home/op", "${HOME}"),
                ("out", "out//"),
                ("temp", "TEMP"),
                ("100GB", "100 gb"),
                ("2d", "2 Days"),
                ("2d", "48h"),
            ]
        ),
    ],
)
def test_variants_read_as_the_clean_file(data):
    assert read_config(data, "/etc", ENV) == read_config(CLEAN.encode(), "/etc", ENV)


def test_sizes_and_ages():
    assert [parse_size(text) for text in ("100GB", "1.5TiB", "1.1gb", "0B")] == [
        10**11,
        3 * 2**39,
        1_100_000_000,
        0,
    ]
    assert [parse_age(text) for text in ("7d", "2 days", "90min", "1.5h")] == [7 * DAY, 2 * DAY, 5400, 5400]


@pytest.mark.parametrize(
    ("text", "phrases"),
    [
        ('protects = ["x"]', ["unknown key 'protects'", "did you mean 'protect'"]),
        ("[thresholds]\nlow = 100", ["thresholds.low", "no unit", "100GB"]),
        ('[[roots]]\npath = "x"\nmax_age = "7"', ["max_age", "no unit", "7d"]),
        ('[[roots]]\npath = "x"\nkind = "tmp"', ["did you mean 'temp'"]),
        ('[[roots]]\npath = "$UNSET_HERE/tmp"', ["$UNSET_HERE is not set"]),
        ('[[roots]]\nkind = "temp"', ["path is missing"]),
        (thresholds("1GB", "2GB"), ["swap them"]),
        ("[roots", ["not valid TOML", "line"]),
        ("version\xa0= 1", ["no-break"]),
        ('protect = ["~/{a,b}"]', ["list each path"]),
        ("version = 2", ["upgrade"]),
        pytest.param("#" * (10**6 + 1), ["over 1 MB"], id="huge"),
    ],
)
def test_a_bad_configuration_gets_one_line_and_deletes_nothing(root, text, phrases):
    refused(hygiene("purge", root, "--yes", "--config", configure(text + "\n")), "config.toml", *phrases)
    assert (root / "control/node_modules").exists()


DEEP = "a" + ".a" * 20_000
EXTREMES = {
    "key": f"{DEEP} = 1",
    "header": f"[{DEEP}]",
    "list header": f"[[{DEEP}]]",
    "quoted": '"a"' + '."a"' * 20_000 + " = 1",
    "mixed and spaced": "a" + """ . '#'\t."\\"".b-1""" * 7000 + " = 1",
    "inline": f"protect = {{{DEEP} = 1}}",
    "after strings": f'x = """a\\"""\n"""""\ny = \'\'\'"\'\'\'\' # "\n{DEEP} = 1',
    "nested tables": "protect = " + "{a.a.a.a.a.a.a.a=" * 200 + "1" + "}" * 200,
    "nested lists": "protect = " + "[" * 20_000 + "]" * 20_000,
    "huge number": "protect = 0x" + "f" * 20_000,
}


@pytest.mark.parametrize("text", EXTREMES.values(), ids=EXTREMES)
def test_extreme_nesting_is_refused_before_it_is_parsed(root, text):
    file = write(root.parent / "config.toml", text)
    refused(hygiene("purge", root, "--yes", "--config", file), "config.toml", " over ", "remove")
    write(root / ".hygiene.toml", text)
    refused(hygiene("handoff", root), ".hygiene.toml", " over ", "remove")
    assert (root / "control/node_modules").exists()


def test_dots_and_brackets_in_strings_and_comments_are_no_nesting():
    odd = "a." * 50 + "[" * 50
    text = f"# {odd}\nprotect = [\"{odd}\", '{odd}', \"\"\"\n{odd}\"\"\", '''\n{odd}''']"
    assert toml.load(text.encode()) == {"protect": [odd] * 4}


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        (["absent"], "absent does not exist"),
        ([""], "empty"),
        (["--older-than", "7"], "--older-than: the age '7' has no unit"),
        (["--older-than", "3m"], "minutes or months"),
        (["--free", "-1GB"], "not a valid size"),
        (["--dry-run"], "choose one"),
        (["--force"], "No such option"),
        (["--config", "absent.toml"], "does not exist"),
        (["--config", "/dev/zero"], "over 1 MB"),
        (["--config", "."], "directory"),
    ],
)
def test_bad_arguments_get_one_line_and_delete_nothing(root, arguments, phrase):
    refused(hygiene("purge", root, "--yes", *arguments), phrase)
    assert (root / "control/node_modules").exists()


def test_a_misspelt_command_is_named():
    refused(hygiene("stauts"), "did you mean `hygiene status`")


def test_an_absent_configured_root_is_a_warning(root, tmp_path):
    configure(tasks=root, temp=tmp_path / "unmounted")
    done = hygiene("purge", "--yes")
    assert (done.returncode, "unmounted is absent" in done.stderr) == (0, True)
    assert not (root / "control/node_modules").exists()


def test_a_named_root_or_file_replaces_the_configured_roots(root, tmp_path):
    other = expired_task(tmp_path / "other/task").parent
    configure(tasks=other)
    as_json("purge", root, "--yes")
    as_json("purge", "--yes", "--config", configure(file=tmp_path / "own.toml", tasks=root))
    assert (other / "task/node_modules").exists()


AMOUNTS = st.text() | st.from_regex(r" ?[-+]?\d{0,25}[.,e]?\d{0,25} ?[a-zA-Z]{0,4}", fullmatch=True)


@given(AMOUNTS, st.sampled_from([parse_size, parse_age]))
def test_the_amount_readers_answer_or_refuse_in_one_line(text, read):
    try:
        assert read(text) >= 0
    except UsageError as error:
        assert "\n" not in str(error)


VALUES = st.sampled_from(
    [
        '"x"',
        '""',
        "1",
        "-1.5",
        "nan",
        "true",
        "[]",
        '["~"]',
        "[[1]]",
        "{}",
        '"\\u0000"',
        '"2d"',
        '"$"',
        '"\'"',
        '" "',
        "1979-05-27",
        '[{path="~nobody-here"}]',
    ]
)
KEYS = "version protect thresholds low roots path kind max_age scratch name beside presets skip"
KEYS += " enabled alert command handoff build progress modules"
LINES = st.builds("{} = {}".format, st.sampled_from(KEYS.split()), VALUES) | st.builds(
    str.format, st.sampled_from(["[{}]", "[[{}]]"]), st.sampled_from(KEYS.split())
)


@settings(max_examples=600)
@given(st.binary(max_size=40) | st.lists(LINES, max_size=3).map(lambda lines: "\n".join(lines).encode()))
def test_the_file_readers_answer_or_refuse_in_one_line(data):
    try:
        assert all(root.path.startswith("/") for root in read_config(data, "/etc", ENV).roots)
    except UsageError as error:
        assert "\n" not in str(error)
    try:
        assert all(parse_project(data).commands.values())
    except UsageError as error:
        assert "\n" not in str(error)


def test_a_protected_name_holds_in_an_ascii_locale(root):
    task = layout(root / "zoë", [f"node_modules/{number}" for number in range(3)])
    configure('protect = ["zoë"]')
    hygiene(
        "purge",
        root,
        "--yes",
        env=os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"},
    )
    assert [(folder / "node_modules").exists() for folder in (task, root / "control")] == [True, False]
