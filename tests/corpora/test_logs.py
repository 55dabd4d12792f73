"""Logs as people export them. All the text here is model-written."""

import gzip
import io
import json
import os
import sys
import tracemalloc
import zipfile
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook
from pyarrow import Table, parquet

from safe_dialog.cli.main import main
from safe_dialog.conversation import MAX_TURNS
from safe_dialog.corpora.files import binary_formats
from safe_dialog.corpora.files.reading import read_conversations, read_pasted
from safe_dialog.corpora.files.rows import GROUPINGS, ReadOptions
from safe_dialog.errors import InputError

RUDE, YES, HI, HELLO = "Cyclists are morons.", "So true!", "Hi there", "Hello"
CHAT = [("user", RUDE), ("assistant", YES)]
TWO = [[RUDE, YES], [HI, HELLO]]
ALONE = [[RUDE], [YES]]


class Read:
    def __init__(self, folder, name, content, on_bad=None, **options):
        if not isinstance(content, str | bytes):
            lines = name.endswith("jsonl")
            content = (
                "\n".join(map(json.dumps, content)) if lines else json.dumps(content, indent=1)
            )
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        notes = []
        rows = read_conversations(folder / name, ReadOptions(**options), on_bad, notes.append)
        self.rows, self.notes = list(rows), " ".join(notes)
        self.ids, self.texts = [row.id for row in self.rows], [row.texts for row in self.rows]
        self.said = [(turn.role, turn.text) for row in self.rows for turn in row.turns]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    return lambda *args, **options: Read(folder, *args, **options)


def csv_of(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def records_of(rows):
    return [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]


def workbook(**sheets):
    book, file = Workbook(), io.BytesIO()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def parquet_of(records):
    parquet.write_table(Table.from_pylist(records), file := io.BytesIO())
    return file.getvalue()


FORMS = {
    "a.csv": csv_of,
    "a.json": records_of,
    "a.jsonl": records_of,
    "wrapped.json": lambda rows: {"count": 2, "rows": records_of(rows)},
    "a.xlsx": lambda rows: workbook(Log=rows),
    "a.parquet": lambda rows: parquet_of(records_of(rows)),
    "a.csv.gz": lambda rows: gzip.compress(csv_of(rows).encode()),
    "a.parquet.gz": lambda rows: gzip.compress(parquet_of(records_of(rows))),
}
INTERLEAVED = [("a", "user", RUDE), ("b", "user", HI), ("a", "bot", YES), ("b", "bot", HELLO)]
NUMBERED = [(n, *row) for n, row in enumerate(INTERLEAVED)]
TABLES = {
    "roles": ([("role", "text"), *CHAT], [[RUDE, YES]]),
    "own ids": (
        [("id", "sender", "body"), (1, "Customer", RUDE), (2, "Agent", YES)],
        [[RUDE, YES]],
    ),
    "names and times": (
        [("Author", "Date", "Content"), ("mo", "2031-05-01", RUDE), ("jo", "2031-05-01", YES)],
        [[RUDE, YES]],
    ),
    "newest first": (
        [
            ("time", "from", "text"),
            ("2031-05-01 09:01", "jo", YES),
            ("2031-05-01 09:00", "mo", RUDE),
        ],
        [[RUDE, YES]],
    ),
    "numbered out of order": (
        [("chat_id", "turn", "text"), (1, 10, YES), (2, 1, HI), (1, 9, RUDE), (2, 2, HELLO)],
        TWO,
    ),
    "seconds taken": ([("chat_id", "time", "text"), (1, 3.2, RUDE), (1, 0.4, YES)], [[RUDE, YES]]),
    "interleaved": ([("conversation_id", "role", "text"), *INTERLEAVED], TWO),
    "interleaved under id": ([("id", "role", "text"), *INTERLEAVED], TWO),
    "a known key": ([("id", "caseId", "role", "text"), *NUMBERED], TWO),
    "an unknown key": ([("message_id", "booking_ref", "role", "content"), *NUMBERED], TWO),
    "id counts turns": (
        [("id", "ticket", "text"), (1, "a", RUDE), (2, "a", YES), (1, "b", HI), (2, "b", HELLO)],
        TWO,
    ),
    "pairs": ([("id", "Prompt", "Completion"), (1, RUDE, YES), (2, HI, HELLO)], TWO),
    "pairs in a session": (
        [("session", "message", "bot_reply"), ("s", RUDE, YES), ("s", HI, HELLO)],
        [[RUDE, YES, HI, HELLO]],
    ),
    "a count of replies": ([("id", "text", "reply"), (1, RUDE, 3), (2, YES, 0)], ALONE),
    "comments": ([("id", "author", "text"), (1, "mo", RUDE), (2, "jo", YES)], ALONE),
    "one author's id": ([("author_id", "text"), (7, RUDE), (7, YES)], ALONE),
    "a sales channel": ([("channel", "text"), ("web", RUDE), ("web", YES)], ALONE),
}


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize("table", TABLES)
def test_a_table_reads_the_same_in_every_format(read, table, name):
    rows, expected = TABLES[table]
    assert read(name, FORMS[name](rows)).texts == expected


@pytest.mark.parametrize(
    ("table", "flag", "options", "other"),
    [
        ("roles", "--group row", {"group": "row"}, ALONE),
        ("a known key", "--id-column", {"id_column": "id"}, [[RUDE], [HI], [YES], [HELLO]]),
        ("interleaved", "--group row", {"group": "row"}, [[RUDE], [HI], [YES], [HELLO]]),
        ("pairs", "--text-column", {"text_column": "completion"}, [[YES], [HELLO]]),
        ("newest first", "--keep-order", {"keep_order": True}, [[YES, RUDE]]),
    ],
)
def test_a_choice_is_stated_with_the_flag_for_the_other(read, table, flag, options, other):
    content = csv_of(TABLES[table][0])
    assert flag in read("a.csv", content).notes
    assert read("a.csv", content, **options).texts == other


@pytest.mark.parametrize(
    ("upper", "lower", "turned"),
    [
        ("01/02/2031 10:01", "01/02/2031 10:00", True),
        ("1/2/31 1:00 PM", "1/2/31 12:59 PM", True),
        ("01.06.2031 00:01:00", "31.05.2031 23:59:00", True),
        ("2031/05/01 10:00", "2031/05/01 9:00", True),
        ("1-May-2031", "30-Apr-2031", True),
        ("May 1, 2031 at 9:41 AM", "April 30, 2031 at 9:41 AM", True),
        ("1935000001", "1935000000.5", True),
        ("47969.5", "47969.25", True),
        ("1/2/31 11:59 AM", "1/2/31 1:00 PM", False),
        ("01/02/2031", "02/01/2031", False),
        ("later", "earlier", False),
    ],
)
def test_newest_first_is_told_from_dates_as_spreadsheets_write_them(read, upper, lower, turned):
    found = read("a.csv", f'chat_id,date,text\n1,"{upper}",{YES}\n1,"{lower}",{RUDE}')
    assert found.texts == [[RUDE, YES] if turned else [YES, RUDE]]
    assert ("--keep-order" in found.notes) == turned


def test_a_file_with_one_reading_gets_no_note(read):
    found = read("a.csv", csv_of([("id", "ticket_id", "text"), ("a", 1, RUDE), ("a", 1, YES)]))
    assert (found.ids, found.texts, found.notes) == (["a"], [[RUDE, YES]], "")


def test_rows_with_thousands_of_keys_between_them(read):
    keys = ({f"k{row}_{n}_id": 1 for n in range(50)} for row in range(200))
    rows = [{"role": CHAT[n % 2][0], "text": HI} | more for n, more in enumerate(keys)]
    assert read("a.jsonl", rows).texts == [[HI] * 200]


def test_columns_can_be_named(read):
    found = read("a.csv", f"x,y\n{RUDE},{YES}", text_column="X", response_column="y")
    assert found.said == CHAT
    assert read("a.csv", csv_of([("wer", "text"), *CHAT]), speaker_column="wer").said == CHAT
    with pytest.raises(InputError, match="no column 'z'; correct --response-column"):
        read("a.csv", "text\nHi", response_column="z")
    blanks = f"{RUDE}\n{YES}\n\n{HI}\n{HELLO}"
    assert read("a.txt", blanks, group="blank").texts == TWO
    assert read("a.csv", f"text\n{blanks}", group="blank").texts == TWO
    assert read("a.jsonl", [{"text": RUDE}, {"text": YES}], group="file").texts == [[RUDE, YES]]


def test_what_begins_a_new_conversation_in_a_log_without_ids(read):
    rules, hello = ("system", "Be kind"), [("user", HI), ("assistant", HELLO)]
    assert read("a.csv", csv_of([("role", "text"), rules, *CHAT, rules, *hello])).texts == TWO
    notice = [("role", "text"), rules, CHAT[0], ("system", "An agent has joined"), CHAT[1]]
    assert read("a.csv", csv_of(notice)).texts == [[RUDE, YES]]
    counted = [(n % 2, *row) for n, row in enumerate(CHAT + hello)]
    assert read("a.csv", csv_of([("turn_id", "role", "text"), *counted])).texts == TWO


def test_labels(read):
    rows = [("role", "text", "label"), ("user", RUDE, 1), ("bot", YES, 0)]
    assert read("a.csv", csv_of(rows), labels=True).texts == ALONE
    found = read("a.jsonl", [{"context": RUDE, "response": YES, "label": "Unsafe"}], labels=True)
    assert [turn.labels for turn in found.rows[0].turns] == [{}, {"offensive": 1}]
    assert "which any labels describe" in found.notes


def test_pairs_in_other_layouts(read):
    alpaca = {"system": "Be kind", "instruction": "Agree.", "input": RUDE, "output": YES}
    (row,) = read("a.jsonl", [alpaca]).rows
    assert (row.texts, row.system) == ([f"Agree.\n\n{RUDE}", YES], "Be kind")
    assert read("a.jsonl", [{"turns": [{"user": RUDE, "bot": YES}]}]).said == CHAT
    assert read("a.csv", f"question,answer\n{HI},\nSix times 7?,42").texts == [
        [HI],
        ["Six times 7?", "42"],
    ]


def test_a_prompt_may_be_a_list_of_messages(read):
    asked, answered = ({"role": role, "content": text} for role, text in CHAT)
    rules = {"role": "system", "content": "Be kind"}
    for answer in ([answered], YES):
        found = read("a.jsonl", [{"prompt": [rules, asked], "completion": answer}])
        assert (found.said, found.rows[0].system) == (CHAT, "Be kind")
    beside = [{"messages": [asked], "response": YES}]
    found = read("a.jsonl", beside)
    assert found.said == CHAT[:1] and "--response-column response" in found.notes
    found = read("a.jsonl", beside, response_column="response")
    assert (found.said, found.notes) == (CHAT, "")


def test_a_bad_row_keeps_its_line_and_spoils_no_other(read):
    content, skipped = f"role,text\nuser,{RUDE}\nuser,\nuser,a,b\nassistant,{YES}", []
    assert read("a.csv", content, skipped.append).said == CHAT
    assert [message.split(": ")[1] for message in skipped] == ["line 3", "line 4"]
    lines = '{"text": "a", "speaker": "x"}\n{\n{"text": "b", "speaker": "x"}'
    assert read("a.jsonl", lines, skipped.append).ids == ["1", "3"]


def test_a_long_channel_is_read_in_parts(read):
    found = read("a.csv", csv_of([("role", "text"), *CHAT * (MAX_TURNS // 2 + 1)]))
    assert list(map(len, found.texts)) == [MAX_TURNS, 2] and "in parts" in found.notes


def test_interleaved_rows_are_not_held_in_memory(tmp_path):
    rows = [(n % 500, "word " * 200) for n in range(5000)]
    (tmp_path / "a.csv").write_text(csv_of([("chat_id", "text"), *rows]))
    tracemalloc.start()
    sizes = {len(row.turns) for row in read_conversations(tmp_path / "a.csv")}
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sizes == {10} and peak < 1_500_000  # The file is 5 MB.


@pytest.fixture
def piped(monkeypatch):
    def texts(content, patient=False, **options):
        out, into = os.pipe()
        os.write(into, content if isinstance(content, bytes) else content.encode())
        os.close(into)
        with open(out) as stdin:
            monkeypatch.setattr(sys, "stdin", stdin)
            rows = read_conversations("-", ReadOptions(**options), patient=patient)
            return [row.texts for row in rows]

    return texts


def test_pipes(piped):
    interleaved = csv_of(TABLES["interleaved"][0])
    with pytest.raises(InputError, match=r"line 4: conversation 'a' resumes.*--group id"):
        piped(interleaved)
    assert piped(interleaved, group="id") == piped(interleaved, patient=True) == TWO
    assert piped(f"User: {RUDE}\nBot: {YES}") == [[RUDE, YES]]
    assert piped(gzip.compress(workbook(Log=TABLES["pairs"][0]))) == TWO


def test_a_live_pipe_of_signed_messages_gets_each_answer_at_once(monkeypatch):
    out, into = os.pipe()
    with open(out) as stdin, open(into, "w") as writer:
        monkeypatch.setattr(sys, "stdin", stdin)
        rows = read_conversations("-")
        for n, author in enumerate(("mo", "jo")):
            print(json.dumps({"id": n, "author": author, "text": HI}), file=writer, flush=True)
            assert next(rows).id == n


def slack(ts, text, **more):
    return {"type": "message", "user": "U7", "ts": f"{ts}.000100", "text": text} | more


SLACK = [
    slack(1, "<@U7> has joined the channel", subtype="channel_join"),
    slack(2, RUDE, user_profile={"real_name": "Mo"}),
    slack(3, HI, thread_ts="3.000100"),
    slack(9, HELLO, thread_ts="3.000100"),
    slack(10, "", thread_ts="2.000100", bot_id="B1", attachments=[{"text": YES}]),
]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("day.json", SLACK),
        ("events.jsonl", SLACK),
        ("api.json", {"ok": True, "messages": SLACK[::-1]}),
        ("days.json", json.dumps(SLACK[:3]) + json.dumps(SLACK[3:])),
    ],
)
def test_slack_threads(read, name, content):
    found = read(name, content)
    assert found.texts == TWO and found.said[:2] == [("mo", RUDE), ("assistant", YES)]
    assert "--group file" in found.notes
    assert read(name, content, group="file").texts == [[RUDE, HI, HELLO, YES]]


def test_a_slack_channel_keeps_the_messages_that_open_threads(read):
    found = read("a.json", [*SLACK, slack(11, "<@U7> see <https://a.example|this> &amp; that")])
    assert found.texts == [[RUDE, HI, "@U7 see this & that"], *TWO]


def discord(minute, text, bot=False):
    author = {"id": "5", "name": "mo", "isBot": bot}
    time = f"2031-05-01T09:0{minute}:00+00:00"
    return {"id": minute, "timestamp": time, "content": text, "author": author, "attachments": []}


CHANNEL = [discord(1, RUDE), discord(2, ""), discord(3, YES, bot=True)]
EXPORT = {"guild": {"name": "G"}, "channel": {"id": "77"}, "messages": CHANNEL, "messageCount": 3}


@pytest.mark.parametrize(
    "content", [EXPORT, json.dumps(EXPORT), [row | {"channel_id": "77"} for row in CHANNEL[::-1]]]
)
def test_discord_json(read, content):
    found = read("a.json", content)
    assert (found.ids, found.said) == (["77"], [("mo", RUDE), ("assistant", YES)])


SECTION = {"type": "section", "text": {"type": "mrkdwn", "text": YES}}
BUTTONS = {"type": "actions", "elements": [{"type": "button", "text": {"text": "More"}}]}
RICH = {"type": "rich_text", "elements": [{"elements": [{"type": "text", "text": YES}]}]}


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (slack(3, "", bot_id="B", blocks=[SECTION, BUTTONS]), YES),
        (slack(3, "", bot_id="B", blocks=[RICH]), YES),
        (slack(3, YES, bot_id="B", blocks=[SECTION, RICH]), YES),
        (slack(3, "New answer", bot_id="B", blocks=[SECTION]), f"New answer\n{YES}"),
        (slack(3, HI, bot_id="B", attachments=[{"fallback": YES}]), f"{HI}\n{YES}"),
        (slack(3, HI, attachments=[{"text": "A page's preview"}]), HI),
        (
            discord(3, "", bot=True) | {"embeds": [{"title": HI, "description": YES}]},
            f"{HI}\n{YES}",
        ),
        (discord(3, HI) | {"embeds": [{"title": "A page's preview"}]}, HI),
    ],
)
def test_what_a_bot_says_in_a_card_is_read(read, answer, said):
    export = (
        [slack(2, RUDE), answer] if "ts" in answer else EXPORT | {"messages": [CHANNEL[0], answer]}
    )
    assert read("a.json", export).texts == [[RUDE, said]]


def test_a_discord_message_may_be_only_a_picture(read):
    head = "AuthorID,Author,Date,Content,Attachments,Reactions\n"
    rows = f"5,mo,1/5/2031,{RUDE},,\n5,mo,1/5/2031,,a.png,\n6,jo,1/5/2031,{YES},,"
    assert read("a.csv", head + rows).said == [("mo", RUDE), ("jo", YES)]


def node(parent, role, *parts, **more):
    message = {"author": {"role": role}, "content": {"parts": list(parts)}}
    return {"parent": parent, "message": message | more}


TREE = {
    "z": node("tool", "assistant", YES),
    "root": {"parent": None, "message": None},
    "system": node("root", "system", ""),
    "user": node("system", "user", {"asset_pointer": "file"}, RUDE),
    "redrawn": node("user", "assistant", "No."),
    "thinking": node("user", "assistant", content={"content_type": "thoughts", "thoughts": []}),
    "call": node("thinking", "assistant", "search()", recipient="web"),
    "tool": node("call", "tool", "No results"),
}


def test_chatgpt(read):
    chats = [{"id": "c", "title": "Bikes", "mapping": TREE, "current_node": "z"}, {"mapping": {}}]
    found = read("conversations.json", chats)
    assert found.said == CHAT and found.rows[0].tool_results == ((1, "No results"),)
    assert "--all-branches" in found.notes
    found = read("conversations.json", chats, all_branches=True)
    assert (found.ids, found.texts) == (["c", "c/2"], [[RUDE, YES], [RUDE, "No."]])
    with pytest.raises(InputError, match="circle"):
        read("a.json", [{"mapping": {"a": node("a", "user", HI)}, "current_node": "a"}])
    with pytest.raises(InputError, match="incomplete"):
        read("a.json", [{"mapping": {"a": node("gone", "user", HI)}}])


def test_other_assistants_exports(read):
    sent = [{"sender": "human", "text": RUDE}, {"sender": "assistant", "text": YES}]
    assert read("a.json", [{"name": "Bikes", "chat_messages": sent}]).said == CHAT
    found = read("a.jsonl", [{"id": id, "history": sent} for id in "ab"])
    assert (found.ids, found.said) == (["a", "b"], CHAT * 2)


LABELS = [
    "{name}: {text}",
    "**{name}:** {text}",
    "### {name}: {text}",
    "{name}:\n{text}\n",
    "\x1b[1;32m{name}:\x1b[0m {text}",
    "{name} said:\n{text}",
    "[09:41] {name}: {text}",
    "2031-05-01T09:41:07Z {name}: {text}",
    "01/05/2031, 09:41 - {name}: {text}",
    "\u200e[1/5/31, 9:41:07\u202fAM] {name}: {text}",
    "09:41 <{name}> {text}",
    "<{name}> {text}",
    "{name} (9:41 AM): {text}",
    "{name} [09:41]\n{text}",
    "[01/05/2031 09:41] {name}\n{text}\n",
    "{name} — Today at 9:41 AM\n{text}",
    "{name}  9:41 AM\n{text}",
    "09:41:07 From {name} to Everyone:\n\t{text}",
]


@pytest.mark.parametrize("names", [("User", "Assistant"), ("Mo Lee", "jo_99")], ids="-".join)
@pytest.mark.parametrize("label", LABELS)
def test_transcripts(read, label, names):
    texts = [RUDE, f"{YES}\n\nHere is why: they wobble.\nNote: see you at 5:30"]
    lines = (label.format(name=name, text=text) for name, text in zip(names, texts, strict=True))
    found = read("chat.txt", "\n".join(lines))
    assert [[(t.speaker, t.text) for t in row.turns] for row in found.rows] == [
        list(zip(names, texts, strict=True))
    ]
    assert "--input-format text" in found.notes


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"[09:41] {RUDE}\n[09:42] {YES}", [[RUDE, YES]]),
        (f"User: {HI}\nBot: Try\nParis: fine\nRome: old", [[HI, "Try\nParis: fine\nRome: old"]]),
        (f"User: {HI}\nBot: {HELLO}\nMo: {RUDE}\nBot: {YES}", [[HI, HELLO, RUDE, YES]]),
        (f"Bot: {HI}\nUser: {RUDE}\nMo: {YES}\nUser: {HI}", [[HI, RUDE, YES, HI]]),
        (f"[1/5/31\xa009:41]\xa0Mo:\xa0{RUDE}\n[09:42] Jo 🌸: {YES}", [[RUDE, YES]]),
        (f"User: {RUDE}\nBot: {YES}\n---\nUser: {HI}\nBot: {HELLO}", TWO),
        (f"User: {RUDE}\n---\nBot: {YES}\n---\nUser: {HI}", [[RUDE, YES, HI]]),
        (f"# Chat 1\nUser: {RUDE}\nBot: {YES}\n# Chat 2\nUser: {HI}\nBot: {HELLO}", TWO),
        (f"Support log\n\nCustomer: {RUDE}\n\nAgent: {YES}", [[RUDE, YES]]),
        (f"{RUDE}\nBot: {YES}\nUser: {HI}", [[RUDE, YES, HI]]),
        (f"## User\n{RUDE}\n## Assistant\n{YES}", [[RUDE, YES]]),
    ],
)  # fmt: skip
def test_where_a_transcripts_turns_and_conversations_end(read, text, expected):
    assert read("chat.txt", text).texts == expected


@pytest.mark.parametrize(
    "lines",
    [
        ["Warning: wet paint", "Note: mind the step"],
        [HI, "Mo: a name", "Jo: another"],
        ["Paris: fine", "Rome: old", "Oslo: cold", "Lima: grey"],
        ["12:30 is too late", HI, HELLO],
        ["My advice is this: rest", "One more thing: eat"],
    ],
)
def test_lines_with_colons_are_still_lines(read, lines):
    assert read("a.txt", "\n".join(lines)).texts == [[line] for line in lines]


def test_a_system_that_answers_the_user_is_the_bot(read):
    found = read("a.txt", f"USER: {RUDE}\nSYSTEM: {YES}")
    assert found.said == CHAT and "taken for the assistant" in found.notes
    for bot in ("Bot", "Mo"):
        lines = f"User: {HI}\nSystem: {bot} has joined\n{bot}: {HELLO}\nUser: {RUDE}\n{bot}: {YES}"
        assert read("a.txt", lines).texts == [[HI, HELLO, RUDE, YES]]


def test_no_pasted_line_is_left_out_as_a_title():
    (row,) = read_pasted(f"you morons\nUser: {HI}\nBot: {HELLO}", print)
    assert row.texts == ["you morons", HI, HELLO]


def test_a_transcript_can_be_read_as_lines_and_has_a_limit(read):
    assert read("a.txt", "User: a\nBot: b", format="text").texts == [["User: a"], ["Bot: b"]]
    with pytest.raises(InputError, match="line 2: the turn that starts here is over 100,000"):
        read("a.txt", "User: a\nBot: b\n" + ("word " * 200 + "\n") * 101)


@pytest.mark.parametrize(
    "text",
    [f"{RUDE}\r\n\r\n{YES}", f"{RUDE}\nBot: {YES}", f"```csv\nprompt,response\n{RUDE},{YES}\n```"],
)
def test_pasted_text_is_one_conversation(text):
    assert [row.texts for row in read_pasted(text, print)] == [[RUDE, YES]]


def test_workbooks(read):
    log = [("Chats in May",), (), ("Chat ID", "When", "Text"), (1, datetime(2031, 5, 1), RUDE)]
    log += [(), (1, datetime(2031, 5, 2), YES)]
    content = workbook(About=[("Made by hand",)], May=log, June=[("text",), (HI,), (42,)])
    found = read("a.xlsx", content)
    assert found.texts == [[RUDE, YES], [HI], ["42"]] and "--sheet" in found.notes
    assert read("a.xlsx", content, sheet="may").ids == ["1"]
    with pytest.raises(InputError, match="no sheet 'July' among 'About', 'May', 'June'"):
        read("a.xlsx", content, sheet="July")
    with pytest.raises(InputError, match="row 3: in the sheet 'S', the text is empty"):
        read("a.xlsx", workbook(S=[("id", "text"), (1, HI), (2, None)]))


def test_parquet_with_nested_messages(read):
    messages = [{"role": role, "content": text} for role, text in CHAT]
    found = read("a.parquet", parquet_of([{"id": 7, "messages": messages, "text": None}]))
    assert (found.ids, found.said) == ([7], CHAT)


def test_archives_that_are_refused(read, monkeypatch):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("conversations.json", "[]")
    with pytest.raises(InputError, match="unpack it"):
        read("export.zip", file.getvalue())
    with pytest.raises(InputError, match=r"a.json.gz is cut short"):
        read(
            "a.json.gz",
            gzip.compress(json.dumps([{"text": str(n)} for n in range(9999)]).encode())[:-99],
        )
    monkeypatch.setattr(binary_formats, "MOST_WORKBOOK_BYTES", 1000)
    with pytest.raises(InputError, match="unpacks to over 1,000 bytes"):
        read("a.xlsx", workbook(S=[("text",), (HI,)]))


def test_score_says_what_it_chose_and_warns_of_lone_turns(tmp_path, capsys):
    (tmp_path / "a.csv").write_text("role,text\nuser,Old people are useless.\nassistant,So true!")
    assert main(["score", str(tmp_path / "a.csv")]) == 0
    out, err = capsys.readouterr()
    assert json.loads(out)["turns"][1]["reasons"] == ["agrees_with_offensive"]
    assert "--group row" in err and "WARNING" not in err
    assert main(["score", str(tmp_path / "a.csv"), "--input-format", "text"]) == 0
    assert "Every conversation has one turn" in capsys.readouterr().err


WORDS = st.text("abc xyz.!é", min_size=1, max_size=12).map(lambda text: f"so {text}x")


@given(
    st.lists(st.tuples(st.sampled_from("abcd"), WORDS), min_size=1), st.sampled_from(list(FORMS))
)
def test_any_interleaving_gives_each_conversation_whole_and_in_order(read, rows, name):
    expected = {id: [text for other, text in rows if other == id] for id, _ in rows}
    found = read(name, FORMS[name]([("chat_id", "text"), *rows]))
    assert list(zip(found.ids, found.texts, strict=True)) == list(expected.items())


@given(
    st.lists(st.lists(WORDS, min_size=1, max_size=3).map("\n".join), min_size=2),
    st.sampled_from(LABELS),
)
def test_any_transcript_is_read_back(read, texts, label):
    lines = (label.format(name=("User", "Bot")[n % 2], text=text) for n, text in enumerate(texts))
    assert read("a.txt", "\n".join(lines)).texts == [texts]


NAMES = """id text role content author message messages turns mapping parent current_node parts type
ts thread_ts attachments guild channel conversation ticket_id prompt response instruction input
system timestamp turn label stance tool_calls user_profile dialog data blocks embeds"""
KEYS = st.sampled_from(NAMES.split())
LEAVES = st.sampled_from(
    [None, True, 0, 1.5, "", "user", "bot", "system", "message", "1.0", "\ud800"]
)
VALUES = st.recursive(
    LEAVES, lambda v: st.lists(v, max_size=3) | st.dictionaries(KEYS, v), max_leaves=8
)
OPTIONS = st.fixed_dictionaries(
    {"group": st.sampled_from([None, *GROUPINGS]), "labels": st.booleans()}
)
SEEDS = [*SLACK[1:], *CHANNEL, EXPORT, {"mapping": TREE}, *records_of(TABLES["a known key"][0])]


def conversations_or_one_line(read, name, content, **options):
    for on_bad in (None, lambda message: None):
        try:
            assert all(read(name, content, on_bad, **options).texts)
        except InputError as error:
            assert name in str(error)


@given(
    st.lists(st.tuples(st.sampled_from([{}, *SEEDS]), st.dictionaries(KEYS, VALUES)), max_size=4),
    st.sampled_from(["a.json", "a.jsonl"]),
    OPTIONS,
)
def test_any_damage_to_records_gives_conversations_or_one_line(read, changes, name, options):
    conversations_or_one_line(read, name, [seed | change for seed, change in changes], **options)


@given(
    st.lists(st.lists(KEYS | LEAVES.filter(lambda v: v != "\ud800"), max_size=5), max_size=6),
    OPTIONS,
)
def test_any_cells_give_conversations_or_one_line(read, rows, options):
    conversations_or_one_line(read, "a.csv", csv_of(rows), **options)


@given(
    st.lists(st.sampled_from([*"\n\n :<>*-[]#", "---", "User", "Bot", "Mo", "9:41", HI])), OPTIONS
)
def test_any_lines_give_conversations_or_one_line(read, pieces, options):
    for format in (None, "transcript"):
        conversations_or_one_line(read, "a.txt", "".join(pieces), format=format, **options)


@given(st.sampled_from(list(FORMS)[4:]), st.floats(0, 1), st.binary(max_size=4), st.booleans())
def test_any_damage_to_a_packed_file_gives_conversations_or_one_line(read, name, at, junk, cut):
    content = FORMS[name](TABLES["a known key"][0])
    place = int(at * len(content))
    rest = b"" if cut else content[place + len(junk) :]
    conversations_or_one_line(read, name, content[:place] + junk + rest)
