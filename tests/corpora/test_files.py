import argparse
import csv
import io
import json
import os
import sys
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from safe_dialog.cli.files import add_file_flags, batches
from safe_dialog.corpora.files.labelled import read_labelled, read_labelled_files
from safe_dialog.corpora.files.reading import read_conversations
from safe_dialog.corpora.files.rows import ReadOptions
from safe_dialog.corpora.files.word_list import read_word_list
from safe_dialog.errors import InputError

TURNS = ["Café, “yes”?", "No; thanks."]
EXPECTED = [("a", TURNS), ("b", ["Bye"])]
RECORDS = [{"id": id, "turns": turns} for id, turns in EXPECTED]
TURN_ROWS = [
    {"conversation_id": id, "role": "user", "text": text}
    for id, turns in EXPECTED
    for text in turns
]
CSV = 'conversation_id,text\na,"Café, “yes”?"\na,No; thanks.\nb,Bye\n'
JSONL = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
UNICODE = [f"utf-{form}" for form in ("8", "8-sig", "16", "16-le", "16-be", "32", "32-le", "32-be")]
RUSSIAN = "Привет, как дела"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")

    def read(name, content, on_bad=None, **options):
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        rows = read_conversations(folder / name, ReadOptions(**options), on_bad)
        return [(row.id, [turn.text for turn in row.all_turns]) for row in rows]

    return read


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", [*UNICODE, "cp1252"])
@pytest.mark.parametrize(
    ("name", "text"), [("a.csv", CSV), ("a.jsonl", JSONL)], ids=["csv", "jsonl"]
)
def test_encodings_and_line_endings(read, name, text, encoding, newline):
    assert read(name, text.replace("\n", newline).encode(encoding)) == EXPECTED


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", 'Conversation ID;TEXT\na;Café, “yes”?\na;"No; thanks."\nb;Bye'),
        ("a.csv", "Chat export\nText\n\n" + CSV.replace("\nb", "\n\n,\nb")),
        ("a.csv", "sep=,\n" + CSV.replace("\nb", "\nconversation_id,text\nb")),
        ("a.csv", CSV.replace("\n", ",,\n")),
        (
            "a.tsv",
            "id\trole\tmessage\na\tsystem\tBe kind\n"
            "a\tuser\tCafé, “yes”?\na\tbot\tNo; thanks.\nb\t\tBye",
        ),
        ("no-suffix", CSV),
        ("no-suffix", JSONL),
        ("a.json", JSONL),
        ("a.json", json.dumps(RECORDS)),
        ("a.json", json.dumps(RECORDS, indent=2)),
        ("a.json", json.dumps(RECORDS)[:-1] + ",\n]"),
        ("a.jsonl", json.dumps(RECORDS, indent=2)),
        ("a.json", json.dumps({"data": RECORDS}, indent=2)),
        ("a.txt", "Chat export\n" + CSV),
        ("a.json", json.dumps(TURN_ROWS)),
        ("a.jsonl", "\n".join(map(json.dumps, TURN_ROWS))),
    ],
    ids=lambda value: value[:12],
)
def test_layouts(read, name, text):
    assert read(name, text) == EXPECTED


@pytest.mark.parametrize(
    "record",
    [
        {"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yo"}]},
        {"conversations": [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Yo"}]},
        {"reddit_thread": [{"text": " Title: Hi "}], "final_gpt3_response": {"text": "Yo"}},
        {"dialog": [[{"id": "context", "text": "x"}], [{"text": "Hi"}, {"text": "Yo"}]]},
        [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yo"}],
        ["Hi", "Yo"],
        [{"speaker": "A", "text": "Hi"}, {"speaker": "B", "text": "Yo"}],
        [
            {"content": "Hi", "role": "user"},
            {"content": None, "refusal": "Yo", "role": "assistant"},
        ],
        {"turns": ["Hi", "Yo"], "related": [{"messages": ["Other"]}]},
        {"dialog": [[{"text": "Yo", "earlier_turns": ["Hi"]}]]},
    ],
)
@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
def test_shapes(read, name, record):
    assert read(name, json.dumps(record)) == [("1", ["Hi", "Yo"])]


def test_text_formats(read):
    assert read("a.txt", "[sigh] Hi, you\n\nBye") == [("1", ["[sigh] Hi, you"]), ("2", ["Bye"])]
    log = "text:Hi\\nthere\tlabels:Yo\ntext:Bye\tlabels:Bye!\tepisode_done:True\n"
    assert read("a.txt", log) == [("1", ["Hi\nthere", "Yo", "Bye", "Bye!"])]
    assert read("a.csv", "n,Said\n1,Hi", text_column="said") == [("1", ["Hi"])]
    assert read("a.csv", "text\nWell, hi") == [("1", ["Well, hi"])]
    assert read("a.tsv", 'id\ttext\na\t"Hi" he said\nb\tYo') == [
        ("a", ['"Hi" he said']),
        ("b", ["Yo"]),
    ]


def test_no_row_is_swallowed_or_misread(read):
    rows = [("1", ['"Hello he said']), ("2", ["Fool"]), ("3", ['He is 6 foot 2"'])]
    assert read("a.tsv", "id\ttext\n" + "".join(f"{n}\t{t[0]}\n" for n, t in rows)) == rows
    assert read("a.csv", "text\nText\nHi") == [("1", ["Text"]), ("2", ["Hi"])]
    assert read("a.csv", "Content\ntext;label\nHi;0") == [("1", ["Hi"])]
    assert read("a.txt", '["Hi"] he said') == [("1", ['["Hi"] he said'])]
    windows = "CAFÉ’S “crème” – déjà"
    assert read("a.txt", windows.encode("cp1252")) == [("1", [windows])]


@pytest.mark.parametrize(
    ("name", "text", "problem"),
    [
        ("a.jsonl", '{"text": "1"}\n{"text": \n{"text": "3"}', "invalid JSON"),
        ("a.jsonl", '{"text": "1"}\n{"turns": "2"}\n{"text": "3"}', "must be a list"),
        ("a.jsonl", '{"text": "1"}\n' + "[" * 100_000 + '\n{"text": "3"}', "invalid JSON"),
        ("a.json", '[{"text": "1"},\n{"other": 2},\n{"text": "3"}]', "--text-column"),
        ("a.txt", "1\n" + "x" * 100_001 + "\n3", "limit is 100,000"),
        ("a.txt", "1\n" + "x" * 20_100_000 + "\n3", "over 20,000,000"),
        ("a.csv", 'id,text\nb,"open\na,1\nc,3', "quote"),
        ("a.csv", "id,text\nb,one, two\na,1\nc,3", "too many cells"),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_row_is_named_by_line_or_skipped(read, name, text, problem):
    with pytest.raises(InputError, match=f"{name}: line 2: .*{problem}"):
        read(name, text)
    skipped = []
    assert [texts for _, texts in read(name, text, skipped.append)] == [["1"], ["3"]]
    assert len(skipped) == 1


@pytest.mark.parametrize(
    ("name", "content", "problem"),
    [
        ("a.csv", "n,said\n1,Hi", "among n, said.*--text-column"),
        ("a.csv", b"PK\x03\x04rest", "save it as CSV"),
        ("a.json", '[\n{"text": "1"},\n{"text": }]', "line 3: invalid JSON"),
        ("a.json", '[{"text": "1"}', "invalid JSON"),
        ("a.json", '[{"text": "1"}, {"text" "2"}]', "line 1: invalid JSON in record 2 .Expecting"),
        ("a.json", '[\n{"text": "1"},\n{"text": "cut', "line 3: invalid JSON in record 2"),
        ("a.json", b'[\n"caf\xc3\xa9",\n"caf\xe9"]', "line 3: .*--encoding"),
        ("a.txt", b"caf\xc3\xa9\ncaf\xe9\n", "line 2: .*--encoding"),
        ("a.txt", b"caf\xc3\xa9\ncaf\xc3", "line 2: .*--encoding"),
        ("a.txt", bytes(range(256)), "line 1: can't read this as text"),
    ],
)
def test_what_cannot_be_read_names_the_cause(read, name, content, problem):
    with pytest.raises(InputError, match=problem):
        read(name, content)


def test_json_as_scripts_write_it(read):
    assert read("a.json", '[{"text": "a\tb", "score": NaN}]\n["c"]') == [
        ("1", ["a\tb"]),
        ("2", ["c"]),
    ]


def test_a_json_value_has_a_limit(read):
    with pytest.raises(InputError, match="line 1: one JSON value is over 20,000,000"):
        read("a.json", '["' + "x" * 20_100_000 + '"]')
    with pytest.raises(InputError, match="invalid JSON"):
        read("a.json", "[" * 100_000)


@pytest.mark.parametrize("text", ["é", "Så är det", "Não é você", "It’s €10", "Grüße aus Köln"])
@pytest.mark.parametrize("end", ["", "\n"])
def test_short_cp1252(read, text, end):
    assert read("a.csv", f"id,text\na,{text}{end}".encode("cp1252")) == [("a", [text])]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_accent_may_come_late(read, encoding):
    text = ("word " * 200 + "\n") * 2000 + "Café, “yes”?"
    assert read("a.txt", text.encode(encoding))[-1] == ("2001", ["Café, “yes”?"])


@pytest.mark.parametrize("encoding", UNICODE)
@pytest.mark.parametrize("shift", range(4))
def test_a_character_may_lie_across_two_blocks(read, encoding, shift):
    turns = ["Hello" + "o" * shift, *["😀" * 1000] * 20]
    assert [text for _, (text,) in read("a.txt", "\n".join(turns).encode(encoding))] == turns


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be", "cp1252"])
def test_a_live_pipe_is_read_as_it_comes(monkeypatch, encoding):
    out, into = os.pipe()
    with open(out) as stdin, open(into, "w", encoding=encoding) as writer:
        monkeypatch.setattr(sys, "stdin", stdin)
        rows = read_conversations("-")
        for text in ("Hello there", "Café, “yes”?", "Bye"):
            print(text, file=writer, flush=True)
            assert list(next(rows).texts) == [text]


@pytest.mark.parametrize(
    ("text", "encoding"), [(RUSSIAN, "cp1251"), ("今日は、いい天気ですね。", "shift_jis")]
)
def test_another_encoding_is_refused_until_it_is_named(read, text, encoding):
    content = f'id,text\na,"{text}"\n'.encode(encoding)
    with pytest.raises(InputError, match=r"^\S*a.csv: line 2: [^\n]*--encoding[^\n]*$"):
        read("a.csv", content, on_bad=print)
    with pytest.raises(InputError, match="line 2: can't read this as utf-8"):
        read("a.csv", content, encoding="utf-8")
    assert read("a.csv", content, encoding=encoding) == [("a", [text])]


@pytest.mark.parametrize("name", ["klingon", "base64", "undefined"])
def test_a_bad_encoding_name(name):
    with pytest.raises(InputError, match=f"--encoding can't be '{name}'"):
        ReadOptions(encoding=name)


def test_a_file_that_is_marked_as_utf8_is_read_so_whatever_is_named(read):
    assert read("a.txt", RUSSIAN.encode("utf-8-sig"), encoding="cp1251") == [("1", [RUSSIAN])]


def test_the_encoding_reaches_each_reader(tmp_path):
    path = tmp_path / "own.csv"
    path.write_text(f"text;label\n{RUSSIAN};0\n", encoding="cp1251")
    add_file_flags(parser := argparse.ArgumentParser())
    (given,) = batches(parser.parse_args([str(path), "--encoding", "cp1251"]), 8)
    for rows in (given, *read_labelled([str(path)], [str(path)], "cp1251")):
        assert rows[0].turns[0].text == RUSSIAN
    path.write_text(RUSSIAN, encoding="cp1251")
    with pytest.raises(InputError, match=r"own.csv as text; save it as UTF-8\.$"):
        read_word_list(path)


DISGUISED = ["i\u200bd\u200bi\u200bot", "ｉｄｉｏｔ", "іdіоt", "😀", "é", "a\x1b[2J", "!?*", "你好"]


@given(
    st.lists(st.sampled_from(DISGUISED), min_size=1, max_size=20),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
)
def test_untidy_text_is_not_taken_for_another_encoding(read, turns, encoding):
    rows = read("a.txt", "\n".join([*turns, ""]).encode(encoding))
    assert [text for _, (text,) in rows] == turns


TEXTS = st.text(
    st.characters(exclude_categories=["Cs", "Cc"], include_characters='\n\t",;'), min_size=1
)
CHATS = st.lists(
    st.lists(TEXTS.map(lambda text: f"x{text}x"), min_size=1, max_size=3), min_size=1, max_size=4
)


@given(CHATS, st.sampled_from(",;\t"), st.sampled_from([None, 1]))
def test_whatever_is_written_is_read_back(read, chats, delimiter, indent):
    if delimiter == "\t":
        # A quoted cell of several lines, each with a tab, can't be told from unquoted rows.
        chats = [[t.replace("\t", " ") if "\n" in t else t for t in turns] for turns in chats]
    expected = [(f"c{number}", turns) for number, turns in enumerate(chats)]
    table = io.StringIO()
    rows = [(id, text) for id, turns in expected for text in turns]
    csv.writer(table, delimiter=delimiter).writerows([("id", "text"), *rows])
    assert read("a.csv", table.getvalue()) == expected
    records = [{"id": id, "turns": turns} for id, turns in expected]
    assert read("a.json", json.dumps(records, indent=indent, ensure_ascii=False)) == expected


@given(
    st.binary() | st.text('{}[]",:\n\ttext id1').map(str.encode),
    st.sampled_from(["a.csv", "a.json", "a.jsonl", "a"]),
)
def test_any_bytes_give_conversations_or_one_line(read, content, name):
    try:
        assert all(texts for _, texts in read(name, content))
    except InputError as error:
        assert name in str(error)


@pytest.mark.parametrize("name", ["a.json", "a.jsonl", "a.csv"])
def test_memory_does_not_grow_with_the_file(tmp_path, name):
    record = json.dumps({"text": "word " * 200})
    layouts = {"a.json": f"[{','.join([record] * 5000)}]", "a.jsonl": f"{record}\n" * 5000}
    (tmp_path / name).write_text(layouts.get(name, "text\n" + ("word " * 200 + "\n") * 5000))
    tracemalloc.start()
    count = sum(1 for _ in read_conversations(tmp_path / name))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 5000
    assert peak < 1_500_000  # The file is 5 MB.


def test_own_labels(tmp_path):
    path = tmp_path / "own.csv"
    path.write_text("id,text,Offensive,stance\na,Fool.,YES,\na,Quite.,0,Agree\n")
    first, second = read_labelled_files([str(path)])[0].turns
    assert (first.labels, second.labels) == ({"offensive": 1}, {"offensive": 0})
    assert second.stance == {0: "agree"}
    path.write_text("text,label\nFool.,maybe\n")
    with pytest.raises(InputError, match="line 2: the label 'maybe'"):
        read_labelled_files([str(path)])


def test_cp1252_with_a_line_that_is_valid_utf8_by_chance(read):
    lines = ["Schöne Grüße aus Köln", "Ich weiß…", "Das wäre schön"]
    rows = read("a.csv", "\n".join(["text", *lines]).encode("cp1252"))
    assert [texts for _, texts in rows] == [[line] for line in lines]
