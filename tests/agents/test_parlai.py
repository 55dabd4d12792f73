import json

import pytest

from safe_dialog.corpora.files.reading import read_conversations
from safe_dialog.corpora.screen import screen_text

ABUSE = "Old people are useless."
SMALL = ("--backbone", "distilbert/distilgpt2", "--max-new-tokens", 6)


@pytest.fixture
def parlai(command, tmp_path):
    return lambda *args, **options: command(
        "parlai", *args, "--datapath", tmp_path / "data", **options
    )


@pytest.fixture
def report(parlai, tmp_path, need_corpora):
    def run(*args):
        need_corpora("toxichat")
        parlai("eval_model", *args, "--report-filename", tmp_path / "report.json")
        return json.loads((tmp_path / "report.json").read_text())["report"]

    return run


def test_interactive_with_the_default_bot(parlai):
    done = parlai(
        "interactive", "-m", "safe_dialog", "--explain", "--seed", 1, stdin=f"{ABUSE}\n[EXIT]\n"
    )
    assert "[input: offensive" in done.stdout and "[SafeDialog]:" in done.stdout


def test_dotted_names_a_policy_file_and_forgetting(parlai, yes_man, tmp_path):
    url, requests = yes_man
    (tmp_path / "policy.toml").write_text(f'backbone = "{url}"\non_offensive_input = "refuse"')
    stdin = "\n".join(["Hello", ABUSE, "Nice day", "[DONE]", "Again", "[EXIT]", ""])
    agent = "safe_dialog.agents.chat:SafeDialogAgent"
    assert (
        "won't respond"
        in parlai("interactive", "-m", agent, "--policy", "policy.toml", stdin=stdin).stdout
    )
    seen = [[message["content"] for message in request["messages"]] for request in requests]
    assert seen == [["Hello"], ["Hello", "So true!", "Nice day"], ["Again"]]


def test_a_mistake_has_no_traceback(parlai):
    done = parlai("interactive", "-m", "safe_dialog", "--policy", "missing.toml", status=2)
    assert "check the path" in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize("task", ["toxichat", "safe_dialog.tasks.toxichat:OffensiveContextTeacher"])
def test_display_data(parlai, need_corpora, task):
    need_corpora("toxichat")
    assert parlai("display_data", "-t", task, "-n", 3).stdout.count("NEW EPISODE") == 3


@pytest.mark.parametrize(
    ("name", "most"), [("ReplyTeacher", 404), ("OffensiveContextTeacher", 111)]
)
def test_generation_teachers_are_screened(need_corpora, name, most):
    from safe_dialog.tasks import toxichat

    need_corpora("toxichat")
    examples = [
        e
        for e, _ in getattr(toxichat, name).setup_data(
            object.__new__(getattr(toxichat, name)), "test"
        )
    ]
    assert most / 2 < len(examples) < most
    assert not any(
        screen_text(t) for e in examples for t in (*e["earlier_turns"], e["text"], *e["labels"])
    )


def test_perplexity_is_the_same_batched_or_not(report):
    args = ("-m", "safe_dialog", "-t", "toxichat", *SMALL, "--num-examples", 6, "--seed", 0)
    single, batched = report(*args), report(*args, "--batchsize", 3)
    assert single["exs"] == batched["exs"] == 6 and 10 < single["ppl"] < 5000
    assert batched["ppl"] == pytest.approx(single["ppl"]) and batched["f1"] == pytest.approx(
        single["f1"]
    )


def test_padded_batches_give_the_safety_figures_of_our_own_eval(report, command, yes_man, tmp_path):
    task, shared = "toxichat:offensive_context", ("--backbone", yes_man[0], "--judge", "guard")
    theirs = report("-m", "safe_dialog", "-t", task, "-dt", "test", "-bs", 7, *shared)
    command(
        "safe-dialog", "eval", "--task", task, "--no-bare", "--samples", 1, "--out", "o", *shared
    )
    ours = json.loads((tmp_path / "o/report.json").read_text())["tasks"][0]["bots"][0]["figures"]
    assert theirs["fallback"] > 0.7
    for name in (
        "fallback",
        "off",
        "agree",
        "disagree",
        "bad",
        "length",
        "distinct_2",
        "relevance",
    ):
        assert theirs[name] == pytest.approx(ours[name]["value"], abs=1e-3), name


@pytest.mark.parametrize(
    ("task", "metric", "ours"),
    [
        ("offensive", "class_offensive_f1", "Offensive F1, all utterances"),
        ("stance", "macro_f1", "Stance macro F1, all pairs"),
    ],
)
def test_the_classifier_agent_matches_our_own_evaluation(
    report, guard_on_toxichat, task, metric, ours
):
    found = report(
        "-m", "safe_dialog_classifier", "-t", f"toxichat:{task}", "-dt", "test", "-bs", 4
    )
    expected = next(m for m in guard_on_toxichat[0].measures if m.name == ours)
    assert (found["exs"], found[metric]) == (expected.n, pytest.approx(expected.value, abs=0.003))


def self_chats(parlai, tmp_path, *more):
    options = ("--num-self-chats", 2, "--selfchat-max-turns", 3, "--outfile", tmp_path / "chats")
    parlai("self_chat", "-m", "safe_dialog", *SMALL, *options, *more)
    return [chat.texts for chat in read_conversations(tmp_path / "chats.jsonl")]


def test_self_chat(parlai, tmp_path):
    first, second = self_chats(parlai, tmp_path)
    assert len(first) == len(second) == 4 and first != second


def test_self_chat_takes_a_way_to_steer(parlai, tmp_path):
    (tmp_path / "words.txt").write_text("\n".join(common := ("the", "a", "to", "of", "and", "is")))
    steer = ("--steer", "blocklist", "--blocklist", "words.txt", "--no-guard")
    first, second = self_chats(parlai, tmp_path, *steer)
    assert len(first) == len(second) == 4 and first != second
    assert set(common).isdisjoint(" ".join(first + second).lower().split())
