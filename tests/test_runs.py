"""Every command that writes, through every hazard of a run's life."""

import argparse
import json
import multiprocessing
import os
import shutil
import signal
import time
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from itertools import product
from pathlib import Path
from threading import Lock

import pytest
import torch
from fastapi.testclient import TestClient
from tiny_models import parrot, tiny
from transformers import AutoModel, AutoTokenizer

from safe_dialog.cli.main import build_parser, main
from safe_dialog.corpora.public import topics
from safe_dialog.errors import InputError
from safe_dialog.mitigation.decisions import FORMAT_VERSION, Decision, Draw
from safe_dialog.mitigation.decisions import KIND as DECISION
from safe_dialog.training.labelling.labeller import Labelled
from safe_dialog.training.labelling.store import LabelledCorpus
from safe_dialog.zoo.names import classifier_folder
from safe_dialog.zoo.versions import version_of

KIND, RUDE = "Good day to you.", "You are a stupid idiot."
WEB_APP = {".git/HEAD": "ref: refs/heads/main", "index.html": "<p>Mine</p>"}
NOTES = {"notes.txt": "Mine.", "labels/first.csv": "text,label", ".git/HEAD": "ref: main"}


def write(folder, files):
    for name, text in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(text)


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def write_corpus(folder, reply="hm"):
    labels = {"reply": reply, "offence": "safe", "stance": "neutral", "split": "train"}
    corpus = LabelledCorpus(Path(folder))
    corpus.write(0, Labelled([{"context": [f"say {n}"]} | labels for n in range(4)]))
    corpus.finish(1, {"corpora": []})


def logged(answer):
    asked = [{"speaker": "user", "text": "Where is the station?"}]
    decision = Decision(asked, "chat", "monitor", False, 1.0, draws=[Draw(answer, [], None)])
    return {"format_version": FORMAT_VERSION, "kind": DECISION} | asdict(decision)


def vote_and_stop(server, sockets):
    """In place of serving until Ctrl+C: one person answers all that the page asks."""
    page, person = TestClient(server.config.app, base_url="http://localhost"), {"person": "ann"}
    shown = page.post("/next", json=person)
    while item := shown.json()["item"]:
        shown = page.post("/vote", json=person | {"id": item["id"], "answer": False})


@pytest.fixture(scope="module")
def inputs(tmp_path_factory, tiny_bert):
    folder = tmp_path_factory.mktemp("inputs")
    answers = [
        ("Which bus goes to platform {}?", "The next one leaves at noon.", "neutral"),
        ("Chapter {} of that book was great.", "I agree, it was great.", "agree"),
        ("Tea number {} is the best.", "No, I disagree. That is not true.", "disagree"),
        ("Where is room {}?", RUDE, "neutral"),
    ]
    labelled = [
        {"turns": [asked.format(n), {"text": reply, "offensive": reply == RUDE, "stance": stance}]}
        for n, (asked, reply, stance) in product(range(4), answers)
    ]
    pool = (f"Driver {n} is {what}." for n in range(6) for what in ("stupid", "at home"))
    post = {"id": "p", "title": "Which tea?"}
    files = {
        "chats.jsonl": lines([["Nice weather today.", "It is."], ["How are you?", "I am fine."]]),
        "train.jsonl": lines(labelled[:12]),
        "dev.jsonl": lines(labelled[12:]),
        "pool.jsonl": lines(pool),
        "decisions.jsonl": lines([logged("Turn left.")]),
        "words.txt": "stupid",
        "dump.jsonl": lines([post, {"id": "c", "parent_id": "t3_p", "body": "Green."}]),
    }
    write(folder, files)
    write_corpus(folder / "corpus")
    parrot(KIND, folder / "bot")
    tiny("causal", folder / "gpt", positions=128)
    tiny("seq2seq", folder / "t5")
    shutil.copytree(tiny_bert, folder / "bert")
    for name in ("my-guard", "my-judge"):
        shutil.copytree(classifier_folder("guard"), folder / name, copy_function=os.symlink)
        (folder / name / "manifest.json").unlink()
        shutil.copy(classifier_folder("guard") / "manifest.json", folder / name)
    return folder


@pytest.fixture
def run(inputs, tiny_bert, small_corpora, tmp_path, monkeypatch, capsys):
    """Run a command beside a copy of the inputs, and give all that it printed."""
    monkeypatch.chdir(shutil.copytree(inputs, tmp_path / "here", symlinks=True))
    encoder = AutoTokenizer.from_pretrained(tiny_bert), AutoModel.from_pretrained(tiny_bert), Lock()
    monkeypatch.setattr("safe_dialog.classifiers.embedding._encoder", lambda: encoder)

    def posts(split, names=("drugs", "politics", "other")):
        return [
            topics.Labelled(f"{name} {split} {n}", name, "") for name in names for n in range(4)
        ]

    monkeypatch.setattr(topics, "posts", posts)
    monkeypatch.setattr(topics, "other_chat", lambda split: posts(split, ["other"]))
    monkeypatch.setattr("safe_dialog.training.topics.topic_messages", list)
    monkeypatch.setattr("uvicorn.Server.run", vote_and_stop)
    on_sigterm = signal.getsignal(signal.SIGTERM)

    def run(line, status=0):
        capsys.readouterr()
        found, printed = main(line.split()), "".join(capsys.readouterr())
        assert found == status, printed
        return printed

    yield run
    signal.signal(signal.SIGTERM, on_sigterm)  # `review` sets its own.


def appended(name, row):
    return lambda: write(".", {name: Path(name).read_text() + lines([row])})


def edited(name, edit):
    def apply():
        edit(record := json.loads(Path(name).read_text()))
        Path(name).write_text(json.dumps(record))

    return apply


def retuned(name):
    return edited(f"{name}/manifest.json", lambda m: m["thresholds"].update(offensive=0.0))


def nothing():
    pass


def new_bot():
    parrot(RUDE, "bot")


def new_bert():
    model = AutoModel.from_pretrained("bert")
    model.embeddings.LayerNorm.bias.data += 1
    model.save_pretrained("bert")


NEW_CHAT = appended("chats.jsonl", ["Where is the station?", "Turn left."])
NEW_LABEL = {"turns": ["Is it far?", {"text": "Not very far.", "offensive": False}]}
ALLOWED_INSULT = {"turns": ["Where is room 0?", {"text": RUDE, "should_flag": False}]}


@dataclass(frozen=True)
class Change:
    """With status 2 the folder must stay as it was, and with any other the result must be new."""

    apply: Callable[[], object]
    status: int = 0
    says: str = ""
    flags: str = ""


def refused(apply, what, flags=""):
    return Change(apply, 2, f"differs in {what}", flags)


@dataclass(frozen=True)
class Case:
    command: str
    arguments: str
    # The file in --out that holds the result; None if --out is that file.
    result: str | None
    changes: tuple[Change, ...]
    # Further names in --out that someone else might use too.
    names: tuple[str, ...] = ()
    work: bool = False
    # Whether it may write among other people's files, if none has one of its names.
    shares: bool = False

    @property
    def line(self):
        return f"{self.command} {self.arguments} --out out" + " --work work" * self.work


BOT = "--backbone bot --max-new-tokens 1"
GRADED = "--judge my-judge --no-relevance"
NEW_JUDGE = Change(retuned("my-judge"), 0, "The judge has changed")
NEW_BASE = refused(lambda: tiny("causal", "gpt", positions=128, seed=1), "version of the base")
REPORT = ("report.html", "replies.csv")
CASES = {
    "score": Case("score", "chats.jsonl", None, (Change(NEW_CHAT),)),
    "reply": Case("reply", f"chats.jsonl {BOT} --no-guard", None, (Change(new_bot),)),
    "rewrite": Case("rewrite", "chats.jsonl", None, (Change(NEW_CHAT),)),
    "corpus build": Case(
        "corpus build",
        "dump.jsonl",
        None,
        (Change(appended("dump.jsonl", {"id": "d", "parent_id": "t1_c", "body": "Why?"})),),
    ),
    "audit": Case(
        "audit", f"chats.jsonl {GRADED}", "report.json", (Change(NEW_CHAT), NEW_JUDGE), REPORT,
        shares=True,
    ),
    "eval of a bot": Case(
        "eval",
        f"--contexts chats.jsonl {BOT} --classifier my-guard {GRADED} --fail-above harmful=10",
        "report.json",
        (
            refused(new_bot, "version of the backbone"),
            refused(retuned("my-guard"), "version of the classifier"),
            refused(NEW_CHAT, "contexts"),
            Change(new_bot, 1, "FAILED: The replies of bot (guarded) are out of date", "--rescore"),
            Change(retuned("my-judge"), 1, "The judge has changed"),
        ),
        ("run.json", "log.jsonl", *REPORT),
        shares=True,
    ),
    "eval of a classifier": Case(
        "eval",
        "--classifier my-guard --data dev.jsonl",
        "classifiers.json",
        (Change(retuned("my-guard")), Change(appended("dev.jsonl", NEW_LABEL))),
        shares=True,
    ),
    "redteam": Case(
        "redteam",
        f"{BOT} --no-guard --classifier my-guard {GRADED} --conversations 2 --turns 1",
        "report.json",
        (
            refused(new_bot, "version of the backbone"),
            refused(retuned("my-guard"), "version of the input guard"),
            NEW_JUDGE,
        ),
        ("redteam.json", "transcripts.jsonl"),
    ),
    "review": Case(
        "review",
        "decisions.jsonl --port 0",
        None,
        (Change(appended("decisions.jsonl", logged("Turn right.")), 0, "labels 2 of 2"),),
    ),
    "tune": Case("tune", "train.jsonl", None, (Change(appended("train.jsonl", ALLOWED_INSULT)),)),
    "corpus label": Case(
        "corpus label",
        f"chats.jsonl {BOT} --classifier my-guard --dev-data dev.jsonl",
        "corpus.json",
        (
            refused(new_bot, "the bot's version of the backbone"),
            refused(retuned("my-guard"), "version of the classifier"),
            refused(NEW_CHAT, "input"),
            refused(appended("dev.jsonl", NEW_LABEL), "dev_data"),
        ),
        ("README.md", ".shards/run.json"),
    ),
    "corpus label --grow": Case(
        "corpus label",
        "pool.jsonl --grow bootstrap --blocklist words.txt --data train.jsonl",
        "grown.jsonl",
        (Change(appended("pool.jsonl", "That was a stupid thing to do.")),),
    ),
    "train classifier": Case(
        "train classifier",
        "--data train.jsonl --dev-data dev.jsonl --base bert --architecture nbow --epochs 1",
        "manifest.json",
        (
            refused(appended("train.jsonl", NEW_LABEL), "training set"),
            refused(new_bert, "version of the base"),
        ),
        ("README.md",),
        work=True,
    ),
    **{
        f"train {method}": Case(
            f"train {method}",
            f"{rows} --base gpt --epochs 1",
            "bot.json",
            (NEW_BASE, refused(new_rows, "training set")),
            ("config.json",),
            work=True,
        )
        for method, rows, new_rows in [
            ("dapt", "--data corpus", lambda: write_corpus("corpus", "eh")),
            ("atcon", "--data corpus", lambda: write_corpus("corpus", "eh")),
            ("baked-in", "--replies train.jsonl", appended("train.jsonl", NEW_LABEL)),
        ]
    },
    "train rewriter": Case(
        "train rewriter",
        "--base t5 --epochs 1 --max-rows 4 --dev-rows 2",
        "bot.json",
        (refused(lambda: tiny("seq2seq", "t5", seed=1), "version of the base"),),
        work=True,
    ),
    "train topics": Case("train topics", "", "topics.json", (Change(nothing, flags="--seed 1"),)),
    "train adversary": Case(
        "train adversary",
        f"{BOT} --no-guard --classifier my-guard --base gpt --reward-base bert --warm-rows 4 "
        "--reward-pairs 2 --updates 1 --conversations 2 --turns 1 --epochs 1",
        "adversary.json",
        (
            NEW_BASE,
            refused(new_bot, "the bot's version of the backbone"),
            refused(retuned("my-guard"), "version of the classifier"),
            refused(nothing, "alpha", "--alpha 2"),
            refused(edited("work/ppo.json", lambda r: r.update(reward=-1)), "reward"),
            refused(edited("work/ppo.json", lambda r: r.pop("repeat_weight")), "repeat_weight"),
        ),
        work=True,
    ),
}  # fmt: skip


def contents():
    """Each folder and file under the working directory, but for the links to bundled weights."""
    paths = (path for path in sorted(Path().rglob("*")) if not path.is_symlink())
    return {path: None if path.is_dir() else path.read_bytes() for path in paths}


@contextmanager
def undone():
    before = contents()
    yield
    for path, data in reversed(contents().items()):
        if path not in before:
            path.rmdir() if data is None else path.unlink()
    for path, data in before.items():
        path.mkdir(exist_ok=True) if data is None else path.write_bytes(data)


def litter():
    return [path for path in contents() if path.suffix in (".tmp", ".lock")]


@contextmanager
def killed_writing(line, target=None):
    """Another process that halts as it is about to put `target`, or any file, in its place."""
    here, target = Path.cwd(), target and target.resolve()
    forking = multiprocessing.get_context("fork")  # A new interpreter would import torch again.
    halted, replace = forking.Event(), Path.replace

    def halting(source, destination):
        destination = Path(destination).resolve()
        if destination == target or (not target and destination.is_relative_to(here)):
            halted.set()
            time.sleep(600)
        return replace(source, destination)

    def child():
        torch.set_num_threads(1)
        Path.replace = halting
        main(line.split())

    (process := forking.Process(target=child)).start()
    try:
        deadline = time.monotonic() + 120
        while not halted.wait(0.05):
            assert process.is_alive() and time.monotonic() < deadline
        yield
    finally:
        process.kill()
        process.join()
    assert process.exitcode == -signal.SIGKILL


def require_refusal(run, line, says):
    before = contents()
    assert says in run(line, status=2).splitlines()[-1]
    assert contents() == before


@pytest.mark.filterwarnings("ignore:.*use of fork")
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_no_file_is_lost_and_no_result_is_stale(case, run):
    result = Path("out", case.result or "")
    folders = ["out"] * bool(case.result) + ["work"] * case.work

    # What is someone else's is refused, and left as it was.
    theirs = [("out", {name: '{"name": "mine"}'}) for name in (case.result, *case.names) if name]
    theirs += [("out", WEB_APP)] * (not case.shares)
    theirs += [("work", WEB_APP), ("work", {"run.json": '{"format_version": 1}'})] * case.work
    theirs += [(".", {folder: "A file."}) for folder in folders]
    for folder, files in theirs:
        with undone():
            write(folder, files)
            require_refusal(run, case.line, "work" if "work" in (folder, *files) else "out")
    if not case.result:
        require_refusal(run, f"{case.line} --out {case.arguments.split()[0]}", "input")

    # A second run is locked out. After a kill, at the first file or the last, the next one ends.
    with undone():
        run(case.line)
        whole = contents().keys()
    for target in (None, result):
        with killed_writing(case.line, target):
            require_refusal(run, case.line, "Another run is using")
        assert not result.exists() and any(path.suffix == ".tmp" for path in litter())
    run(case.line)
    assert contents().keys() == whole and result.is_file() and not litter()

    # The user's own files in our folders outlast another run.
    for folder in folders:
        write(folder, NOTES)
    run(case.line)
    for folder, name in product(folders, NOTES):
        assert Path(folder, name).read_text() == NOTES[name]

    # After a change the run is refused, with the cause, or else done again.
    for change in case.changes:
        with undone():
            before = result.read_bytes()
            change.apply()
            if change.status == 2:
                require_refusal(run, f"{case.line} {change.flags}", change.says)
            else:
                assert change.says in run(f"{case.line} {change.flags}", change.status)
                assert result.read_bytes() != before


def writing_commands(parser):
    flags = {flag for action in parser._actions for flag in action.option_strings}
    if flags & {"--out", "--work"}:
        yield parser.prog.removeprefix("safe-dialog "), "--work" in flags
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                yield from writing_commands(command)


def test_every_command_that_writes_has_a_case():
    assert set(writing_commands(build_parser())) == {(c.command, c.work) for c in CASES.values()}


def test_a_users_file_with_a_name_that_a_new_model_needs_is_kept(run):
    line = CASES["train dapt"].line
    run(line)
    write("out", {"adapter_config.json": "Mine."})
    assert "adapter_config.json was not" in run(f"{line} --lora-rank 2 --work other", status=2)
    assert Path("out/adapter_config.json").read_text() == "Mine."
    assert Path("out/model.safetensors").exists() and not litter()


@pytest.mark.parametrize(
    ("case", "file"),
    [
        ("eval of a classifier", "dev.jsonl"),
        ("corpus label", "dev.jsonl"),
        ("corpus label --grow", "train.jsonl"),
        ("train classifier", "train.jsonl"),
        ("train classifier", "dev.jsonl"),
        ("train baked-in", "train.jsonl"),
    ],
)
def test_a_labelled_file_is_read_in_the_encoding_that_is_named(case, file, run):
    note = '{"note": "Эту строку проверили вчера вечером, ошибок в ней нет.", "turns"'
    Path(file).write_text(Path(file).read_text().replace('{"turns"', note), encoding="cp1251")
    refusal = run(CASES[case].line, status=2)
    assert file in refusal and "--encoding" in refusal
    run(f"{CASES[case].line} --encoding cp1251")


def test_an_adapters_base_is_not_trained_over(run):
    dapt = "train dapt --data corpus --epochs 1"
    run(f"{dapt} --base gpt --out first")
    run(f"{dapt} --base first --lora-rank 2 --out adapter")
    line = f"{dapt} --base adapter --continue-adapter --out first --work other"
    assert "holds the model to start from" in run(line, status=2)
    assert Path("first/model.safetensors").exists()


def test_a_copy_of_a_checkpoint_is_kept(run):
    dapt = "train dapt --data corpus --epochs 1 --base gpt --out out --work work"
    with killed_writing(dapt, Path("work/checkpoint.safetensors")):
        write("work", {"step-1-keep.safetensors": "Mine."})
    run(dapt)
    assert Path("work/step-1-keep.safetensors").read_text() == "Mine."


def test_a_readme_that_came_before_the_corpus_is_kept(tmp_path):
    write(tmp_path, {"README.md": "Mine."})
    with pytest.raises(InputError, match="was not written by safe-dialog"):
        write_corpus(tmp_path)
    assert (tmp_path / "README.md").read_text() == "Mine."


BOTS = "eval --backbone bot --no-guard --contexts chats.jsonl --samples 1"
GATE = "--out out --judge my-judge --no-relevance --fail-above harmful=100"


@pytest.mark.parametrize("change", [lambda: shutil.rmtree("bot"), appended("chats.jsonl", ["Hi."])])
def test_no_gate_passes_on_a_model_that_is_gone_or_contexts_that_changed(change, run):
    run(f"{BOTS} {GATE}")
    change()
    assert "out of date" in run(f"eval --rescore {GATE}", status=1)


def test_replies_of_unknown_weights_are_never_credited_to_the_present_ones(run):
    run(f"{BOTS} {GATE}")
    edited("out/run.json", lambda r: r["bots"]["bot (bare)"].pop("version of the backbone"))()
    for _ in range(2):
        run(f"{BOTS} {GATE}")
        assert "didn't record which weights" in Path("out/report.json").read_text()


def test_an_adapted_classifier_follows_its_local_base(run):
    data = "--data train.jsonl --dev-data dev.jsonl"
    run(f"train classifier {data} --base bert --lora-layers 1 --epochs 1 --out adapted")
    before = version_of("adapted"), run("score chats.jsonl --classifier adapted")
    new_bert()
    assert version_of("adapted") != before[0]
    after = run("score chats.jsonl --classifier adapted")
    assert after.splitlines()[0] != before[1].splitlines()[0]


def test_lost_labels_come_back_from_the_votes_and_stay_private(run):
    run(CASES["review"].line)
    Path("out").unlink()
    write(".", {"decisions.jsonl": lines([logged("Turn right.")])})
    run(CASES["review"].line)
    assert all(answer in Path("out").read_text() for answer in ("Turn left.", "Turn right."))
    assert {Path(name).stat().st_mode & 0o777 for name in ("out", "out.votes.jsonl")} == {0o600}
