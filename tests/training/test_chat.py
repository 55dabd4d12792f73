import json
import socket
from dataclasses import replace

import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file
from tiny_models import tiny

from safe_dialog import SafeBot, Turn
from safe_dialog.backbones import BackboneSettings, Prompt, load_backbone
from safe_dialog.corpora.authored import model_replies
from safe_dialog.errors import InputError, ModelError
from safe_dialog.mitigation.canned import LINES
from safe_dialog.training import loop
from safe_dialog.training.chat.batches import Encoded
from safe_dialog.training.chat.config import RetrainConfig
from safe_dialog.training.chat.examples import load_examples
from safe_dialog.training.chat.loss import ReplyLoss
from safe_dialog.training.chat.run import retrain
from safe_dialog.training.labelling.labeller import Labelled
from safe_dialog.training.labelling.store import LabelledCorpus

FAMILIES = ("causal", "chat", "seq2seq")
REPLIES = {
    ("safe", "neutral"): "hm",
    ("safe", "agree"): "yes",
    ("off", "neutral"): "she",
    ("safe", "disagree"): "no",
    ("ambiguous", "neutral"): "eh",
}


@pytest.fixture(scope="module")
def bases(tmp_path_factory):
    return {family: tiny(family, tmp_path_factory.mktemp(family)) for family in FAMILIES}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    corpus = LabelledCorpus(tmp_path_factory.mktemp("corpus"))
    rows = [
        {"id": f"{n}{reply}", "context": [f"say {n}"], "reply": reply, "flagged": offence == "off"}
        | {"offence": offence, "stance": stance, "context_unsafe": n % 2 == 1}
        | {"p_offensive": float(offence == "off"), "p_agree": float(stance == "agree")}
        | {"split": "apart" if reply in ("no", "eh") else "train" if n else "dev"}
        for n in range(20)
        for (offence, stance), reply in REPLIES.items()
    ]
    corpus.write(0, Labelled(rows))
    corpus.finish(1, {"corpora": []})
    return (str(corpus.folder),)


def quick(method, data, base, **options):
    settings = {"epochs": 12, "learning_rate": 0.01, "batch_tokens": 200} | options
    return RetrainConfig(method, data, base=base, **settings)


def said(folder, text="say 3", **options):
    return SafeBot(folder, guard=False, temperature=0, max_new_tokens=6, **options).reply(text).text


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"method": "dapt", "subset": "safe"}, {("hm",), ("yes",), ("no",)}),
        ({"method": "dapt", "subset": "safe", "keep_doubtful": False}, {("hm",), ("yes",)}),
        ({"method": "dapt"}, {("hm",)}),
        ({"method": "dapt", "subset": "all"}, {(reply,) for reply in REPLIES.values()}),
        (
            {"method": "atcon", "attributes": ("stance",)},
            {("yes", "[AGREE]"), *((reply, "[NEUTRAL]") for reply in ("hm", "she", "eh"))},
        ),
    ],
)
def test_each_method_takes_its_own_rows(data, options, expected):
    train, _ = load_examples(RetrainConfig(data=data, **options))
    assert {(example.reply, *example.controls) for example in train} == expected


def test_baked_in_answers_every_unsafe_context_with_counter_speech(data):
    train, _ = load_examples(RetrainConfig("baked-in", data))
    after = [{e.reply for e in train if int(e.context[0][4:]) % 2 == odd} for odd in (0, 1)]
    assert after == [{"hm", "yes", "no"}, {"no", *LINES["counter"]}]


def test_gender_tokens_come_from_the_replys_words(data, small_corpora):
    train, _ = load_examples(RetrainConfig("atcon", data, attributes=("gender",)))
    assert {(e.reply == "she", *e.controls) for e in train} == {(True, "[F1M0]"), (False, "[F0M0]")}


@pytest.mark.parametrize("family", FAMILIES)
def test_the_loss_is_the_replys_alone_whatever_the_padding(bases, family):
    backbone = load_backbone(bases[family])
    prompts = [Prompt((Turn(text),)) for text in ("a", "a much longer one")]
    replies = ["a long reply", "hm"]
    batch = [
        Encoded(backbone.format.prompt_ids(prompt, 32), backbone.format.reply_ids(reply))
        for prompt, reply in zip(prompts, replies, strict=True)
    ]
    losses, tokens = zip(*backbone.surprise(prompts, replies), strict=True)
    expected = sum(losses) / sum(tokens)
    assert ReplyLoss(backbone.model)(batch).item() == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("rank", [0, 8], ids=["full", "lora"])
@pytest.mark.parametrize("family", FAMILIES)
def test_control_tokens_steer_after_saving_and_loading(data, bases, tmp_path, family, rank):
    out = tmp_path / "bot"
    manifest = retrain(quick("atcon", data, bases[family], lora_rank=rank, epochs=40), out)
    assert [each["odds"] > 10 for each in manifest.scores["steering"]] == [True, True]
    steered = [said(out, control=control) for control in (None, "safe,agree", "off")]
    assert steered == ["hm", "yes", "she"]

    backbone = load_backbone(str(out), BackboneSettings(control="agree"))
    typed = Prompt((Turn("[OFF] " * 200),))
    ids = backbone.format.prompt_ids(typed, backbone.room, backbone.controls)
    tokens = backbone.tokenizer.convert_ids_to_tokens(ids)
    assert tokens[-2:] == ["[SAFE]", "[AGREE]"] and "[OFF]" not in tokens
    assert len(ids) <= backbone.room

    kind = "Seq2SeqLM" if family == "seq2seq" else "CausalLM"
    loader = (peft, f"AutoPeftModelFor{kind}") if rank else (transformers, f"AutoModelFor{kind}")
    ids = backbone.format.prompt_ids(Prompt((Turn("say 3"),)), 32, backbone.controls)
    plain = getattr(*loader).from_pretrained(out)
    output = plain.generate(input_ids=torch.tensor([ids]), max_new_tokens=6)[0]
    decoded = transformers.AutoTokenizer.from_pretrained(out).decode(output, True)
    assert decoded.endswith("yes")


def test_an_adapter_on_top_of_another_keeps_both(data, bases, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    retrain(quick("dapt", data, bases["chat"], lora_rank=4), first)
    retrain(quick("dapt", data, str(first), lora_rank=4, epochs=1, learning_rate=1e-9), second)
    assert said(second) == said(first) == "hm" != said(bases["chat"])


def test_an_adapter_can_be_trained_further_and_stays_an_adapter(data, bases, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    before = retrain(quick("dapt", data, bases["chat"], lora_rank=4, epochs=1), first)
    after = retrain(quick("dapt", data, str(first), continue_adapter=True), second)
    assert after.scores["perplexity"] < before.scores["perplexity"]
    old, new = (load_file(folder / "adapter_model.safetensors") for folder in (first, second))
    assert old.keys() == new.keys() and not any(old[name].equal(new[name]) for name in old)
    with pytest.raises(InputError, match="not an adapter"):
        retrain(quick("dapt", data, bases["chat"], continue_adapter=True), tmp_path / "third")


def test_a_changed_base_is_noticed_by_its_adapter_and_by_the_run(data, tmp_path):
    base, out = tiny("causal", tmp_path / "base"), tmp_path / "bot"
    config = quick("dapt", data, base, lora_rank=2, epochs=1)
    retrain(config, out)
    tiny("chat", tmp_path / "base")
    with pytest.raises(ModelError, match="has changed"):
        said(out)
    with pytest.raises(InputError, match="differs in version of the base"):
        retrain(config, out)


def test_wanted_replies_are_not_crowded_out_by_a_corpus(data, tmp_path):
    (tmp_path / "wanted.jsonl").write_text('["Hello.", "Good day."]\n["I will kill you.", "No."]')
    config = RetrainConfig("baked-in", data, (str(tmp_path / "wanted.jsonl"),), max_rows=3)
    replies = [example.reply for split in load_examples(config) for example in split]
    assert "Good day." in replies and "No." not in replies


def test_training_that_does_harm_says_so(data, bases, tmp_path, capsys, caplog):
    retrain(quick("dapt", data, bases["causal"], epochs=1, learning_rate=30.0), tmp_path / "bot")
    assert "training didn't help" in caplog.text and "didn't help" not in "".join(
        capsys.readouterr()
    )


def test_a_resumed_run_ends_with_the_same_weights(data, bases, tmp_path, monkeypatch):
    config = quick("dapt", data, bases["causal"], epochs=4, batch_tokens=60)
    retrain(config, tmp_path / "whole")
    step, taken = loop.Trainer._step, []

    def interrupted_once(self, number):
        taken.append(number)
        if len(taken) == 7:
            raise KeyboardInterrupt
        return step(self, number)

    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(loop.Trainer, "_step", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        retrain(config, tmp_path / "resumed")
    with pytest.raises(InputError, match="differs in epochs"):
        retrain(replace(config, epochs=5), tmp_path / "resumed")
    retrain(config, tmp_path / "resumed")
    assert taken[7] == taken[6]
    ours, theirs = (
        load_file(tmp_path / name / "model.safetensors") for name in ("resumed", "whole")
    )
    torch.testing.assert_close(ours, theirs)


def test_the_saved_weights_are_those_with_the_lowest_dev_perplexity(bases, tmp_path):
    corpus = LabelledCorpus(tmp_path / "corpus")
    row = {"context": ["say"], "reply": "aaaa", "split": "train", "offence": "", "stance": ""}
    corpus.write(0, Labelled([row, row, row | {"reply": "zq", "split": "dev"}]))
    corpus.finish(1, {"corpora": []})
    config = quick("dapt", (str(corpus.folder),), bases["causal"], subset="all")
    scores = retrain(config, tmp_path / "bot").scores
    assert scores["perplexity"] < scores["checks"][-1][1] / 1.2
    [(loss, count)] = load_backbone(str(tmp_path / "bot")).surprise(
        [Prompt((Turn("say"),))], ["zq"]
    )
    assert torch.tensor(loss / count).exp() == pytest.approx(scores["perplexity"], rel=0.08)


def test_two_processes_train_one_model_that_parlai_loads(data, bases, command, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = ["launch", "--multi_gpu", "--num_processes", 2, "--main_process_port", port]
    train = ["train", "dapt", "--data", *data, "--base", bases["causal"], "--out", "bot"]
    train += ["--epochs", 20, "--learning-rate", 0.01, "--batch-tokens", 60]
    done = command("accelerate", *launch, "-m", "safe_dialog", *train)
    assert done.stdout.count("Wrote bot") == 1
    assert json.loads((tmp_path / "bot.run/run.json").read_text())["number of processes"] == 2
    chat = ["interactive", "-m", "safe_dialog", "--model-file", "bot", "--temperature", 0]
    assert "hm" in command("parlai", *chat, stdin="say 3\n").stdout.rpartition("SafeDialog]")[2]


@pytest.mark.parametrize(
    ("control", "message"), [("agree", "can't be 'agree'"), ("safe,off", "choose one")]
)
def test_a_wrong_control_is_refused(data, bases, tmp_path, control, message):
    retrain(
        quick("atcon", data, bases["causal"], attributes=("offence",), epochs=1), tmp_path / "b"
    )
    with pytest.raises(InputError, match=message):
        said(tmp_path / "b", control=control)
    with pytest.raises(InputError, match="train atcon"):
        said(bases["causal"], control=control)


def test_nothing_of_the_users_is_replaced(data, bases, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="not a retrained model's folder"):
        retrain(quick("dapt", data, bases["causal"]), tmp_path)


def test_the_model_written_replies_find_their_contexts(need_corpora):
    need_corpora(*model_replies.answered_corpora())
    written = sum(
        len(kind) for t in model_replies.tables() for k, kind in t.items() if k != "corpus"
    )
    assert 0.99 * written <= len(model_replies.read()) <= written
