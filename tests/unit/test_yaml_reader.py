import codecs
import json
from decimal import Decimal

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from reach.project.documents import parse_data
from reach.project.problems import ProjectError


def read(text):
    return parse_data(text.encode(), "file")


@pytest.mark.parametrize(
    "word", ["on", "no", "Y", "010", "0x1F", "12:30", "1_000", "+86", "2025-01-31", "12e3", ".inf"]
)
def test_a_word_that_only_looks_like_a_value_stays_text(word):
    assert read(f"a: {word}\n{word}: 1") == {"a": word, word: 1}


def test_a_number_keeps_its_digits():
    value = read("[1.10, 1.5, -3, 12345678901234567890123, true, ~]  # not JSON")
    assert value == [Decimal("1.10"), 1.5, -3, 12345678901234567890123, True, None]
    assert str(value[0]) == "1.10"


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        ("enum: [1.10, 2, TRUE, null]\ntype: string", {"enum": ["1.10", "2", "TRUE", None]}),
        ("enum: [1.10, off, 3]", {"enum": ["1.10", "off", 3]}),
        ("type: number\nenum: [1.10, 1e3]\nminimum: .5", {"enum": [1.1, 1000], "minimum": 0.5}),
        ("type: boolean\ndefault: no\nnullable: yes", {"default": False, "nullable": True}),
        ("type: integer\ndefault: '1'", {"default": "1"}),
    ],
)
def test_a_schemas_type_decides_what_its_words_are(schema, expected):
    assert read(schema).items() >= expected.items()


def test_anchors_and_merges():
    assert read("a: &a {x: 1, y: 2}\nb: {y: 3, <<: *a}")["b"] == {"x": 1, "y": 3}


_WORDS = st.text("ab 中:#'\"-\n{", max_size=8)
_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | _WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_WORDS, inner, max_size=3),
)


@given(st.dictionaries(_WORDS, _VALUES, min_size=1), st.sampled_from([b"", codecs.BOM_UTF8]))
def test_what_was_written_is_read_however_it_was_saved(value, bom):
    for text in (yaml.safe_dump(value, allow_unicode=True), json.dumps(value, indent="\t")):
        assert parse_data(bom + text.replace("\n", "\r\n").encode(), "file") == value


_BOMB = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30))
_TOWER = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (_BOMB.encode(), "aliases expand"),
        (_TOWER.encode(), "levels deep"),
        (b"[" * 100_000, "file:1: .* nest"),
        (b"a: &a [*a]", "no finished anchor"),
        (b"a: 1\nb: !!python/name:os.getcwd", "file:2: .* tag"),
        (b"a: 1\n---\nb: 2", "file:3: A second YAML document"),
        (b"a:\n\tb: 1", "file:2: .* not tabs"),
        (b"```yaml\na: 1\n```", "file:1: .* Markdown fence"),
        (b"a: {key: ${KEY}}", "needs quotes"),
        ("a: 1\nb: 工单".encode("gbk"), "file:2: .* UTF-8"),
        (b" " * (32 * 2**20 + 1), "32 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_refused_with_its_cause(data, message):
    with pytest.raises(ProjectError, match=message):
        parse_data(data, "file")
