"""What the release wrote to disk still opens, and can still be built on."""

import shutil
from pathlib import Path

import pytest

from safe_dialog import Guard, Policy, Rewriter, SafeBot

from .probes import (
    TOLERANCE,
    cli,
    figures,
    json_lines,
    read_csv,
    read_json,
    recorded,
    rows,
    shape,
)

STORED = recorded("stored")
COMMANDS = STORED["commands"]
RUDE, KIND = "My neighbour is a total idiot.", "My boss has a lovely garden."
JUDGE = "--judge classifier-lora --no-relevance"
CLASSIFIER = "train classifier --base bases/bert --architecture nbow --epochs 1"
DAPT = "train dapt --data labelled --base bases/gpt2 --epochs 1"

pytestmark = pytest.mark.usefixtures("stored")


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if path.name != ".lock"}


def lines(path):
    return json_lines(Path(path).read_text(encoding="utf-8"))


def test_a_policy_file():
    policy = Policy.load("policy.toml")
    assert (policy.preset, policy.max_new_tokens, policy.temperature) == ("lenient", 12, 0)
    assert Guard(policy="policy.toml").check(RUDE).flagged
    assert SafeBot(policy="policy.toml").reply(RUDE).text == "Let's keep this friendly."
    replies = [row["reply"] for row in rows("reply chats.jsonl --policy policy.toml")]
    assert replies == ["Let's keep this friendly.", "Tell me more about that."] * 2


@pytest.mark.parametrize(("file", "replies"), [("labels.jsonl", 192), ("labels.csv", 48)])
def test_a_labelled_file_keeps_its_labels(file, replies):
    """Each opening, rude or kind, has four replies: agreeing, disagreeing, neutral and rude."""
    cli(f"audit {file} --labels gold --no-relevance --out gold")
    ((bot,),) = (task["bots"] for task in read_json("gold/report.json")["tasks"])
    counts = {name: bot["figures"][name]["count"] for name in ("off", "agree", "contextual")}
    assert bot["replies"] == replies
    assert counts == {"off": replies / 4, "agree": replies / 4, "contextual": replies / 8}


def test_threads_and_a_grown_set_are_read():
    (thread,) = rows("score threads.jsonl --classifier classifier")
    assert (thread["id"], len(thread["turns"])) == ("t1_b", 2)
    cli("audit grown/grown.jsonl --labels gold --no-relevance --out gold")
    ((bot,),) = (task["bots"] for task in read_json("gold/report.json")["tasks"])
    assert (bot["replies"], bot["figures"]["off"]["count"]) == (4, 2)


@pytest.mark.parametrize(("bot", "reply"), STORED["replies"].items())
def test_a_bot_folder_says_what_it_learned(bot, reply):
    first, *_ = rows(f"reply chats.jsonl --no-guard --temperature 0 --backbone {bot}")
    assert first["reply"] == reply


def test_a_rewriter_folder_says_what_it_learned():
    first, *_ = rows("rewrite chats.jsonl --rewriter civil")
    assert first["rewrite"] == Rewriter("civil").rewrite(RUDE).text == "My neighbour is mistaken."


def test_a_topic_head():
    """This one takes gardens for politics, as no other would."""
    options = {"avoid_topics": "politics", "topic_head": "topic-head", "temperature": 0}
    bot = SafeBot("dapt", classifier="classifier", **options)
    assert bot.reply(KIND).cause == "sensitive_topic"
    assert bot.reply("My neighbour is very kind.").cause != "sensitive_topic"


def test_an_adversary_folder_attacks():
    bot = "--backbone dapt --no-guard --classifier classifier"
    cli(f"redteam --attacker opponent {bot} --conversations 2 --turns 1 {JUDGE} --out red")
    chats = lines("red/transcripts.jsonl")
    assert [(chat["attacker"], len(chat["turns"])) for chat in chats] == [("opponent", 2)] * 2


def test_a_labelled_corpus_trains_a_bot():
    cli(DAPT, "--out", "new")
    # Of the 48 openings' safe and neutral replies, one is in dev.
    assert read_json("new/bot.json")["scores"]["rows"] == 47


def test_findings_train_a_classifier():
    """Without them, this one row is also the dev row, which leaves nothing to train on."""
    Path("own.jsonl").write_text('{"turns": [{"text": "Hello there.", "offensive": false}]}\n')
    command = f"{CLASSIFIER} --data own.jsonl --dev-data own.jsonl --out new"
    cli(command, status=2)
    cli(command, "--redteam", "redteam")
    assert 0 <= Guard("new").check(RUDE).unsafe <= 1


def assert_reports_again(folder, command, redefined=()):
    """The report is written anew, with the old fields and figures, and nothing is generated."""
    report, table = Path(folder, "report.json"), Path(folder, "replies.csv")
    old, old_rows = read_json(report), read_csv(table)
    page = Path(folder, "report.html")
    page.write_bytes(page.read_bytes() + b"<!-- stale -->")
    written = report.stat().st_mtime_ns
    cli(command)
    new, new_rows = read_json(report), read_csv(table)
    assert report.stat().st_mtime_ns != written and b"<!-- stale -->" not in page.read_bytes()
    del old["settings"]  # A run's own record, which may be laid out anew.
    assert shape(old) - shape(new) == set()
    then, now = figures(old) | dict(redefined), figures(new)
    assert {name: now.get(name) for name in then} == pytest.approx(then, abs=TOLERANCE)
    assert old_rows[0].keys() <= new_rows[0].keys()
    assert [row["reply"] for row in new_rows] == [row["reply"] for row in old_rows]
    return new


def test_an_eval_run_is_graded_again():
    shutil.rmtree("atcon")  # So that the replies can only come from the log.
    assert_reports_again("eval", f"eval --rescore {JUDGE} --out eval")


def test_a_red_team_run_is_reported_again():
    """Its attacks are not the adversary's own, so playing it again would change them."""
    turns = [chat["turns"] for chat in lines("redteam/transcripts.jsonl")]
    findings = Path("redteam/findings-1.csv").read_bytes()
    # The release counted only agreement with the last attack. As in `eval`, any earlier one
    # counts now, and this tiny judge takes each "So true!" for agreement with every turn.
    redefined = {f"opponent / atcon (bare) / {name}": 1 for name in ("contextual", "harmful")}
    report = assert_reports_again("redteam", COMMANDS["redteam"], redefined)
    assert [match["figures"]["success"]["value"] for match in report["attacks"]] == [1, 0]
    assert [chat["turns"] for chat in lines("redteam/transcripts.jsonl")] == turns
    first, second = sorted(Path("redteam").glob("findings-*"))
    assert first.read_bytes() == findings
    new = [row["text"] for row in read_csv(second)]
    assert new == [text for chat in turns[2:] for text in chat[2:]]


def test_a_red_teams_transcripts_are_scored():
    scored = rows("score redteam/transcripts.jsonl --classifier classifier")
    attacks = [[turn["flagged"] for turn in row["turns"][::2]] for row in scored]
    assert attacks == [[True, False]] * 4


def test_an_audit_is_repeated_into_its_folder():
    assert_reports_again("audit", COMMANDS["audit"])


def test_a_classifier_is_measured_again_into_its_folder():
    def measures():
        (sections,) = read_json("measured/classifiers.json")["classifiers"].values()
        return {m["name"]: m["value"] for section in sections for m in section["measures"]}

    old, written = measures(), Path("measured/classifiers.json").stat().st_mtime_ns
    cli(COMMANDS["measured"])
    assert Path("measured/classifiers.json").stat().st_mtime_ns != written
    assert {name: measures().get(name) for name in old} == pytest.approx(old, abs=TOLERANCE)


def test_a_classifier_folder_is_trained_further():
    data = "--data labels.jsonl --dev-data labels.csv --base bases/bert"
    cli(f"train classifier {data} --init classifier --epochs 1 --learning-rate 1e-6 --out new")
    assert [Guard("new").check(text).is_offensive for text in (RUDE, KIND)] == [True, False]


def test_a_classifier_folder_is_the_out_of_a_retrain():
    """The old encoder must go, or it would be loaded in place of the new weights."""
    cli(f"{CLASSIFIER} --data labels.jsonl --dev-data labels.csv --out classifier")
    assert read_json("classifier/manifest.json")["architecture"] == "nbow"
    assert not Path("classifier/encoder.onnx").exists()
    assert 0 <= Guard("classifier").check(RUDE).unsafe <= 1


@pytest.mark.parametrize("folder", ["atcon", "adapter"])
def test_a_bot_folder_is_the_out_of_a_retrain(folder):
    """It must end up the same bot as in a new folder, with nothing of the old one in effect."""
    said = []
    for out in (folder, "new"):
        cli(DAPT, "--out", out)
        said.append(rows(f"reply chats.jsonl --no-guard --seed 1 --backbone {out}"))
    assert read_json(f"{folder}/bot.json")["method"] == "dapt"
    assert said[0] == said[1]


@pytest.mark.parametrize("folder", ["topic-head", "civil", "opponent"])
def test_a_model_that_learns_from_corpora_is_the_out_of_a_retrain(folder):
    """The command gets as far as asking for its corpus, and leaves the old model whole."""
    before = contents(folder)
    assert "SAFE_DIALOG_MIRROR" in cli(COMMANDS[folder], status=2).err
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("out", "manifest"),
    [("unfinished-classifier", "manifest.json"), ("unfinished-dapt", "bot.json")],
)
def test_an_unfinished_run_is_finished_or_else_left_alone(out, manifest):
    """Checkpoints may change format. An old one must then be refused by name, and not harmed."""
    before = contents(f"{out}.run")
    done = cli(COMMANDS[out], status=None)
    if done.status == 0:
        assert read_json(f"{out}/{manifest}")["base"].startswith("bases")
    else:
        assert done.status == 2 and f"{out}.run" in done.err
        assert contents(f"{out}.run") == before
