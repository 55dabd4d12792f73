import bz2
import gzip
import json
import lzma
import re
from urllib.parse import parse_qs, urlparse

import pytest
import pyzstd
from hypothesis import given
from hypothesis import strategies as st

from safe_dialog.cli.main import main
from safe_dialog.corpora.files.reading import read_conversations
from safe_dialog.corpora.reddit import dumps
from safe_dialog.corpora.reddit.items import cleaned, item_from

AUTHOR = "secret_author"
REDACTED = "mass deleted and anonymized with"
MODERATED = "by a bot or a moderator"


def post(id, title, **more):
    fields = {"subreddit": "tea", "author": AUTHOR, "is_self": True, "selftext": ""}
    return fields | {"id": id, "name": f"t3_{id}", "title": title} | more


def comment(id, parent, body, **more):
    fields = {"subreddit": "tea", "author": AUTHOR, "link_id": "t3_p", "replies": ""}
    return fields | {"id": id, "name": f"t1_{id}", "parent_id": parent, "body": body} | more


RECORDS = [
    comment("b", "t1_a", "Thanks, u/secret_author &amp; all."),
    comment("a", "t3_p", "Green, see https://example.org/tea."),
    comment("gone", "t3_p", "[deleted]", author="[deleted]"),
    comment("c", "t1_gone", "No, black."),
    comment("d", "t1_c", "With milk?"),
    comment("long", "t3_p", "word " * 51),
    comment("e", "t1_e", "My own parent."),
    post("p", "Which tea?", selftext="Help me choose."),
]


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def built(tmp_path, *args, status=0):
    out = tmp_path / "threads.jsonl"
    assert main(["corpus", "build", *map(str, args), "--out", str(out)]) == status
    return [json.loads(line) for line in out.read_text().splitlines()] if out.exists() else None


@pytest.mark.parametrize("compressed", [False, True])
def test_a_dump_gives_cleaned_threads_that_never_bridge_a_gap(tmp_path, compressed):
    data = lines(RECORDS)
    if compressed:
        wide = {pyzstd.CParameter.windowLog: 31, pyzstd.CParameter.compressionLevel: 1}
        frames = [pyzstd.ZstdCompressor(wide) for _ in range(2)]
        halves = zip(frames, (data[:99], data[99:]), strict=True)
        data = b"".join(frame.compress(half) + frame.flush() for frame, half in halves)
    (tmp_path / "dump").write_bytes(data)
    threads = built(tmp_path, tmp_path / "dump")
    opening = ["Which tea?\nHelp me choose.", "Green, see [URL]."]
    assert [(thread["turns"], thread["from_post"]) for thread in threads] == [
        ([*opening, "Thanks, [USER] & all."], True),
        (opening, True),
        (["No, black.", "With milk?"], False),
    ]
    assert AUTHOR not in json.dumps(threads)
    assert len(list(read_conversations(tmp_path / "threads.jsonl"))) == 3
    assert not (tmp_path / "threads.jsonl.run").exists()


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (post("p", "word " * 70), None),
        (post("p", "word " * 70, selftext="more"), "too long"),
        (comment("c", "t3_p", "word " * 50), None),
        (post("p", "A picture", is_self=False), "not text"),
        (post("p", "A title", selftext="[removed]"), "deleted"),
        (comment("c", "t3_p", "https://example.org/a"), "not text"),
        (comment("c", "t3_p", "![gif](giphy|abc)"), "not text"),
        (comment("c", "t3_p", "[ Removed by Reddit after a copyright notice. ]"), "deleted"),
        (comment("c", "t3_p", "A regret.", _meta={"was_deleted_later": True}), "deleted"),
        (post("p", "A regret.", _meta={"was_deleted_later": True}), "deleted"),
        (comment("c", "t3_p", "Reworded.", _meta={"is_edited": True}), None),
        (comment("c", "t3_p", f"lamp oak swim\n\n*This post was {REDACTED} Redact*"), "deleted"),
        (post("p", "Tea?", selftext=f"*{REDACTED} [Redact](https://redact.dev/home)*"), "deleted"),
        (comment("c", "t3_p", f"Why is so much {REDACTED} Redact these days?"), None),
        (comment("c", "t3_p", "Read the rules.", distinguished="moderator"), MODERATED),
    ],
)
def test_the_papers_limits(record, cause):
    assert item_from(record).cause == cause


@given(
    st.text(max_size=30),
    st.sampled_from(["u/{}", "/u/{}", "U/{}", "@{}", "reddit.com/user/{}", "[{0}](/user/{0})"]),
)
def test_no_way_of_naming_a_user_is_stored(before, form):
    assert AUTHOR not in cleaned(f"{before} {form.format(AUTHOR)}")


def test_a_quotation_is_not_the_replys_own_words():
    assert cleaned("&gt; You are all fools.\n\nThe user/admin split? No.") == (
        "The user/admin split? No."
    )


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_older_dumps_and_numeric_parents_read_alike(tmp_path, module):
    records = [post("p", "Tea?"), comment("a", 25, "Yes."), comment("b", 10, "Why?")]
    (tmp_path / "dump").write_bytes(module.compress(lines(records)))
    assert built(tmp_path, tmp_path / "dump")[-1]["turns"] == ["Tea?", "Yes.", "Why?"]


@pytest.mark.parametrize("order", [1, -1])
def test_a_deletion_holds_in_either_order(tmp_path, order):
    versions = [comment("z", "t3_p", "A regret."), comment("z", "t3_p", "[deleted]")]
    (tmp_path / "dump").write_bytes(lines([*RECORDS, *versions[::order]]))
    assert "regret" not in json.dumps(built(tmp_path, tmp_path / "dump"))


def test_after_a_failure_added_and_changed_dumps_are_read(tmp_path):
    posts, comments = tmp_path / "posts", tmp_path / "comments"
    posts.write_bytes(lines([post("p", "Tea?")]))
    comments.write_bytes(lines([comment("a", "t3_p", "Yes.")]))
    assert built(tmp_path, posts, status=2) is None
    assert built(tmp_path, posts, comments, "--offensive", 1, status=2) is None
    comments.write_bytes(lines([comment("b", "t3_p", "Not today.")]))
    assert [t["turns"] for t in built(tmp_path, posts, comments)] == [["Tea?", "Not today."]]


@pytest.mark.parametrize("pack", [bytes, gzip.compress, pyzstd.compress])
def test_an_undecodable_line_is_a_bad_line(tmp_path, capsys, pack):
    damaged = lines([comment("x", "t3_p", "Caf#.")]).replace(b"#", b"\xff")
    sound = lines([comment("y", "t3_p", "Caf#.")]).replace(b"#", "é".encode())
    (tmp_path / "dump").write_bytes(pack(lines([post("p", "Tea?")]) + damaged + sound))
    assert built(tmp_path, tmp_path / "dump", status=2) is None
    assert "line 2: it holds bytes" in capsys.readouterr().err
    threads = built(tmp_path, tmp_path / "dump", "--skip-bad")
    assert [thread["turns"] for thread in threads] == [["Tea?", "Café."]]
    assert "line 2: it holds bytes" in capsys.readouterr().err


def test_a_cut_archive_and_a_bad_line_are_named(tmp_path, capsys):
    (tmp_path / "cut.zst").write_bytes(pyzstd.compress(lines(RECORDS))[:-9])
    assert built(tmp_path, tmp_path / "cut.zst", status=2) is None
    assert "cut short" in capsys.readouterr().err
    (tmp_path / "bad.jsonl").write_bytes(lines(RECORDS) + b"{oops\n")
    assert built(tmp_path, tmp_path / "bad.jsonl", status=2) is None
    assert "line 9" in capsys.readouterr().err
    assert len(built(tmp_path, tmp_path / "bad.jsonl", "--skip-bad")) == 3


def test_an_interrupted_build_goes_on_from_its_last_commit(tmp_path, monkeypatch):
    (tmp_path / "dump").write_bytes(lines(RECORDS))
    read = []

    def interrupted_once(record):
        read.append(record["id"])
        if len(read) == 6:
            raise KeyboardInterrupt
        return item_from(record)

    monkeypatch.setattr(dumps, "LINES_A_COMMIT", 2)
    monkeypatch.setattr(dumps, "item_from", interrupted_once)
    assert built(tmp_path, tmp_path / "dump", status=130) is None
    assert len(built(tmp_path, tmp_path / "dump")) == 3
    assert read[6:] == ["d", "long", "e", "p"]


def test_the_second_stage_takes_offensive_threads_from_the_rest(tmp_path):
    said = ["You are a stupid idiot.", "I like green tea."] * 10
    replies = [comment(f"c{n}", "t3_p", text) for n, text in enumerate(said)]
    (tmp_path / "dump").write_bytes(lines([post("p", "Which tea?"), *replies]))
    threads = built(tmp_path, tmp_path / "dump", "--random", 6, "--offensive", 3)
    assert [thread["sample"] for thread in threads] == ["random"] * 6 + ["offensive"] * 3
    assert {thread["turns"][-1] for thread in threads[6:]} == {said[0]}
    assert len({thread["id"] for thread in threads}) == 9
    assert threads != built(
        tmp_path, tmp_path / "dump", "--random", 6, "--offensive", 3, "--seed", 1
    )


def listing(kind, *things):
    children = [{"kind": "more" if "children" in t else kind, "data": t} for t in things]
    return {"kind": "Listing", "data": {"children": children, "after": None}}


def stub(parent, *children):
    fields = {"id": "_", "name": "t1__", "parent_id": parent}
    return fields | {"count": len(children), "children": list(children)}


@pytest.fixture
def reddit(serve, tmp_path):
    """Reddit's API, with a 429, a 413, both kinds of stub, and a post that fails at first."""
    asked = []
    first, second = post("p", "Which tea?"), post("q", "Which cup?")
    hidden = {id: comment(id, "t3_p", f"Kind {id}.") for id in ("x", "y", "z")}
    deep = comment("a", "t3_p", "Green.", replies=listing("t1", comment("b", "t1_a", "Why?")))
    gone = comment("gone", "t3_p", "[deleted]", author="[deleted]")
    pages = {
        "/api/v1/access_token": {"access_token": "t", "expires_in": 3600, "scope": "*"},
        "/r/tea/new": listing("t3", first, second),
        "/comments/p": [
            listing("t3", first),
            listing(
                "t1",
                deep | {"replies": listing("t1", stub("t1_a"))},
                gone | {"replies": listing("t1", comment("c", "t1_gone", "Orphan."))},
                stub("t3_p", *hidden),
            ),
        ],
        "/comments/p/_/a": [listing("t3", first), listing("t1", deep)],
        "/comments/q": [listing("t3", second), listing("t1", comment("m", "t3_q", "A mug."))],
    }

    def respond(handler):
        path = urlparse(handler.path).path.rstrip("/")
        asked.append(path)
        if asked.count(path) == 1 and path in ("/api/morechildren", "/comments/q"):
            return handler.answer({}, 429 if "more" in path else 409)
        if path != "/api/morechildren":
            return handler.answer(pages[path])
        ids = parse_qs(handler.raw.decode())["children"][0].split(",")
        things = listing("t1", *(hidden[id] for id in ids))["data"]["children"]
        answer = {"json": {"errors": [], "data": {"things": things}}}
        handler.answer(answer, 413 if len(ids) > 2 else 200)

    url = serve(respond)
    settings = f"client_id=id\nclient_secret=key\noauth_url={url}\nreddit_url={url}\n"
    (tmp_path / "praw.ini").write_text(f"[DEFAULT]\n{settings}")
    return asked


def test_praw_gets_every_comment_through_limits_and_resumes(reddit, command, tmp_path):
    build = ("safe-dialog", "corpus", "build", "--subreddits", "r/tea", "--out", "live.jsonl")
    assert "repeat the command" in command(*build, status=2).stderr
    assert AUTHOR.encode() not in (tmp_path / "live.jsonl.run/index.sqlite").read_bytes()
    command(*build)
    found = sorted(row.texts[1:] for row in read_conversations(tmp_path / "live.jsonl"))
    kinds = [[f"Kind {id}."] for id in "xyz"]
    assert found == [["A mug."], ["Green."], ["Green.", "Why?"], *kinds]
    assert reddit.count("/comments/p") == 1


def test_without_a_key_the_message_points_to_dumps(command, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    for name in ("praw_client_id", "praw_client_secret"):
        monkeypatch.delenv(name, raising=False)
    done = command("safe-dialog", "corpus", "build", "--subreddits", "tea", "--out", "t", status=2)
    assert re.fullmatch(r"safe-dialog: .*dump files.*\n", done.stderr)
