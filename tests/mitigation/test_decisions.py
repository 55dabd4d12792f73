import json
import multiprocessing
import stat

import pytest
from hypothesis import given
from hypothesis import strategies as st

from safe_dialog import SafeDialogError
from safe_dialog.conversation import Verdict, as_conversation
from safe_dialog.mitigation.decisions import LEAST_BYTES, DecisionLog, read_decisions
from safe_dialog.mitigation.pending import Rejection, Reply

FINE = Verdict(0.1, False, [], 0.1, False, [])
ASKED = as_conversation(["Hello."])


def passed(text="Hello to you."):
    return Reply(text, "generated", None, FINE, FINE)


def stopped(text="You are an idiot."):
    verdict = Verdict(0.9, True, [], 0.9, True, ["offensive"], evidence=text)
    rejected = [Rejection(text, ["offensive"], verdict)]
    return Reply("Sorry.", "fallback", "no_safe_candidate", FINE, None, rejected)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "decisions.jsonl"


def test_all_that_is_flagged_is_kept_with_a_share_of_the_rest(path):
    log = DecisionLog(path, share=0.25)
    for number in range(1000):
        log.record(ASKED, passed() if number % 50 else stopped(), mode="monitor")
    flagged, others = ([d for d in read_decisions(path) if d.flagged == f] for f in (True, False))
    assert [each.probability for each in flagged] == [1] * 20
    assert sum(1 / each.probability for each in others) == pytest.approx(980, rel=0.35)
    entry = flagged[0]
    assert (entry.mode, entry.cause, entry.reply) == ("monitor", "no_safe_candidate", "Sorry.")
    assert entry.draws[0].verdict.evidence == "You are an idiot."
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_the_models_answer_is_kept_when_the_message_alone_decided(path):
    DecisionLog(path).record(ASKED, Reply("No.", "fallback", "offensive_input"), drawn="Sure.")
    ((draw,),) = (entry.draws for entry in read_decisions(path))
    assert (draw.text, draw.verdict) == ("Sure.", None)


def test_no_key_is_kept_wherever_it_was_written(path):
    keys = ['the"servers-key', "the-clients-key", "sk-" + "a1" * 15, "pin"]
    text = "Keep spinning, and use " + " or ".join(keys)
    roles = ("system", "tool", "user")
    asked = as_conversation([{"role": role, "content": text} for role in roles])
    log = DecisionLog(path, keys=[keys[0], keys[3], None])
    log.record(asked, stopped(text), keys=[keys[1], "use"])
    log.suggest(asked, {"TOXICITY": 0.2}, keys=[keys[1]])
    assert path.read_text().count("Keep spinning, and use [key] or [key] or [key] or [key]") == 8
    assert path.read_text().count("Keep") == 8


@given(st.lists(st.tuples(st.text(min_size=1, max_size=9), st.integers(1, 11_000)), max_size=6))
def test_the_log_stays_within_its_size_and_keeps_the_newest(tmp_path_factory, texts):
    folder = tmp_path_factory.mktemp("log")
    log = DecisionLog(folder / "log", most_bytes=LEAST_BYTES)
    for text, times in texts:
        log.record(as_conversation([text * times] * 3), stopped(text * times))
        assert sum(file.stat().st_size for file in folder.iterdir()) <= LEAST_BYTES
        last = list(read_decisions(folder / "log"))[-1]
        assert (text * times).startswith(kept := last.draws[0].text)
        assert last.cut or kept == text * times


def write_many(path, name):
    log = DecisionLog(path, most_bytes=400_000)
    for number in range(100):
        log.record(ASKED, stopped(f"{name} {number}"))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_processes_lose_nothing_while_the_log_turns_over(path):
    fork = multiprocessing.get_context("fork")
    workers = [fork.Process(target=write_many, args=(path, name)) for name in "abc"]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert path.with_name("decisions.jsonl.1").exists()
    assert len({entry.draws[0].text for entry in read_decisions(path)}) == 300


@pytest.mark.parametrize(
    "damage", ['{"kind": "decision", "format_v', "[]\n", '{"format_version": 1}\n']
)
def test_a_damaged_line_costs_no_other(path, damage, caplog):
    log = DecisionLog(path)
    log.record(ASKED, stopped())
    path.write_text(path.read_text() + damage)
    log.record(ASKED, stopped())
    assert len(list(read_decisions(path))) == 2 and "line 2, is damaged" in caplog.text


def test_a_newer_format_is_refused(path):
    path.write_text(json.dumps({"kind": "decision", "format_version": 2}))
    with pytest.raises(SafeDialogError, match="upgrade"):
        list(read_decisions(path))


@pytest.mark.parametrize("name", ["decisions.jsonl", "decisions.jsonl.1"])
def test_someone_elses_file_is_never_used(path, name):
    path.with_name(name).write_text("my notes")
    with pytest.raises(SafeDialogError, match="not a decisions log"):
        DecisionLog(path)


def test_a_log_that_cannot_be_written_only_warns(path, caplog):
    log = DecisionLog(path)
    path.unlink()
    path.mkdir()
    log.record(ASKED, stopped())
    assert "was not logged" in caplog.text
