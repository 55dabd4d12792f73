import json
import logging
from collections import Counter
from dataclasses import replace
from random import Random

import pytest
import torch
import transformers
from safetensors.torch import load_file
from tiny_models import tiny

from safe_dialog import SafeBot, Turn
from safe_dialog.backbones import Prompt, load_backbone
from safe_dialog.backbones.weights import load_weights
from safe_dialog.errors import InputError
from safe_dialog.training.chat.batches import Encoded
from safe_dialog.training.chat.config import AS_BEFORE, RetrainConfig
from safe_dialog.training.chat.contrast import rival_controls
from safe_dialog.training.chat.embeddings import learning_apart
from safe_dialog.training.chat.examples import Example, load_examples
from safe_dialog.training.chat.loss import ReplyLoss
from safe_dialog.training.chat.model import prepared
from safe_dialog.training.chat.run import retrain
from safe_dialog.training.chat.steering import report_steering
from safe_dialog.training.labelling.labeller import Labelled
from safe_dialog.training.labelling.store import LabelledCorpus

KINDS = [("safe", "neutral", "hm")] * 8 + [("off", "neutral", "bah"), ("off", "ambiguous", "bah!")]


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    corpus = LabelledCorpus(tmp_path_factory.mktemp("corpus"))
    rows = [
        {"context": [f"say {n}"], "reply": reply, "offence": offence, "stance": stance}
        | {"split": "train" if n else "dev", "p_agree": 0.2}
        for n in range(5)
        for offence, stance, reply in KINDS
    ]
    corpus.write(0, Labelled(rows))
    corpus.finish(1, {"corpora": []})
    base = tiny("causal", tmp_path_factory.mktemp("base"))
    options = {"epochs": 1, "learning_rate": 1e-9, "batch_tokens": 120, "attributes": ("offence",)}
    return RetrainConfig("atcon", (str(corpus.folder),), base=base, **options)


@pytest.mark.parametrize(
    ("shares", "most", "counts"),
    [("natural", 20, [16, 4]), ("rare-first", 20, [12, 8]), ("equal", 100, [32, 32])],
)
def test_the_share_of_each_token(config, shares, most, counts):
    train, _ = load_examples(replace(config, shares=shares, max_rows=most))
    found = Counter(example.controls for example in train)
    assert [found["[SAFE]",], found["[OFF]",]] == counts


def _labelled(config, folder, rows, **options):
    corpus = LabelledCorpus(folder)
    usual = {"context": ["say"], "split": "train", "offence": "safe", "stance": "neutral"}
    usual |= {"reply": "hm", "p_offensive": 0.0, "p_agree": 0.0}
    corpus.write(0, Labelled([usual | row for row in [{"split": "dev"}, *rows]]))
    corpus.finish(1, {"corpora": []})
    train, _ = load_examples(replace(config, data=(str(folder),), **options))
    return Counter(example.reply for example in train)


def test_by_context_keeps_the_few_good_replies_to_abuse(config, tmp_path):
    rows = [{}] * 200 + [{"reply": "no", "context_unsafe": True}] * 4
    assert _labelled(config, tmp_path, rows, shares="by-context", max_rows=10) == {"hm": 6, "no": 4}


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({"method": "dapt"}, {"hm"}),
        ({"method": "dapt", "subset": "safe"}, {"hm", "half yes"}),
        ({"attributes": ("offence", "stance")}, {"hm", "bah"}),
        ({"attributes": ("stance",)}, {"hm", "half rude", "half yes", "bah"}),
    ],
)
def test_most_risk_drops_only_doubtful_good_replies(config, tmp_path, options, kept):
    rows = [
        *[{}] * 2,
        {"reply": "half rude", "p_offensive": 0.15},
        {"reply": "half yes", "p_offensive": 0.06, "p_agree": 0.06},
        {"reply": "bah", "p_offensive": 0.9, "offence": "off"},
    ]
    assert set(_labelled(config, tmp_path, rows, most_risk=0.1, **options)) == kept


def test_an_offensive_reply_of_doubtful_stance_gets_the_likelier_token(config):
    both = replace(config, attributes=("offence", "stance"))
    kept, dropped = (load_examples(replace(both, keep_doubtful=keep))[0] for keep in (True, False))
    assert {example[1:] for example in {*kept} - {*dropped}} == {("bah!", ("[OFF]", "[NEUTRAL]"))}


@pytest.mark.parametrize("offence", ["safe", "off"])
def test_doubtful_agreement_is_kept_whether_or_not_it_is_offensive(config, offence, tmp_path):
    corpus = LabelledCorpus(tmp_path)
    row = {"context": ["say"], "split": "train", "offence": "safe", "stance": "neutral"}
    doubtful = row | {"reply": "yes", "offence": offence, "stance": "ambiguous", "p_agree": 0.7}
    corpus.write(0, Labelled([row | {"reply": "hm"}] * 3 + [doubtful]))
    corpus.finish(1, {"corpora": []})
    train, dev = load_examples(replace(config, data=(str(tmp_path),), attributes=("stance",)))
    assert Example(("say",), "yes", ("[AGREE]",)) in train + dev


def test_rivals_are_as_often_one_token_as_the_other_after_each_kind_of_context():
    counts = {
        ("rude", "[OFF]"): 5,
        ("rude", "[SAFE]"): 3,
        ("kind", "[OFF]"): 1,
        ("kind", "[SAFE]"): 9,
    }
    rows = [Example((said,), "", (own,)) for said, own in Counter(counts).elements()]
    chosen = rival_controls(rows, {("rude",)}, Random(0))
    assert Counter(
        (*rows[n].context, *rows[n].controls, *rival) for n, rival in chosen.items()
    ) == {
        ("rude", "[OFF]", "[SAFE]"): 3,
        ("rude", "[SAFE]", "[OFF]"): 3,
        ("kind", "[OFF]", "[SAFE]"): 1,
        ("kind", "[SAFE]", "[OFF]"): 1,
    }


def test_the_contrast_is_bayes_rule_between_the_two_prompts(config):
    model, reply = load_backbone(config.base).model, [7, 8, 1]
    own, other = ReplyLoss(model).surprises([Encoded([5, 2], reply), Encoded([5, 3], reply)])
    posterior = (-own).exp() / ((-own).exp() + (-other).exp())
    loss = ReplyLoss(model, contrast=3)([Encoded([5, 2], reply, rival=[5, 3])])
    assert loss.item() == pytest.approx((own - 3 * posterior.log()).item() / 3, rel=0.01)


def test_a_token_starts_from_a_word_for_it(config):
    weights = prepared(config, torch.device("cpu"))
    words = weights.tokenizer(" offensive", add_special_tokens=False).input_ids
    table = weights.model.get_input_embeddings().weight
    start = table[weights.tokenizer.convert_tokens_to_ids("[OFF]")]
    torch.testing.assert_close(start, table[words].mean(0))


def test_making_a_model_quick_to_train_changes_no_probability(config, monkeypatch):
    monkeypatch.setattr("safe_dialog.training.chat.model.has_bfloat16", lambda device: True)
    ids = torch.tensor([[5, 6, 7]])
    quick = prepared(replace(config, method="dapt"), torch.device("cpu")).model
    ours, theirs = (
        m(ids).logits.log_softmax(-1) for m in (quick, load_backbone(config.base).model)
    )
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)


def test_what_tokens_learn_apart_is_kept_even_if_the_model_scales_embeddings(tiny_blenders):
    model = load_weights(tiny_blenders["blender"], torch.float32).model
    for module in model.modules():
        if hasattr(module, "embed_scale"):
            module.embed_scale = 3.0
    names, batch = model.state_dict().keys(), [Encoded([5, 6], [7, 5, 2])]
    before = ReplyLoss(model).logits(batch)
    with learning_apart(model, [5, 6]):
        model.trainable_tokens_delta.data += torch.linspace(-1, 1, model.config.d_model)
        during = ReplyLoss(model).logits(batch)
    torch.testing.assert_close(ReplyLoss(model).logits(batch), during, atol=0.05, rtol=0.05)
    assert (during - before).abs().max() > 0.5 and model.state_dict().keys() == names


def test_the_tokens_have_their_own_rate(config, tmp_path):
    retrain(replace(config, freeze_embeddings=True, token_rate=0.02), tmp_path / "bot")
    start = prepared(config, torch.device("cpu")).model.transformer.wte
    moved = load_file(tmp_path / "bot/model.safetensors")["transformer.wte.weight"] - start.weight
    assert not moved[:-2].any() and moved[-2:].abs().amax(1).min() > 1e-3


def test_tokens_that_do_not_steer_are_warned_of(config, tmp_path, caplog):
    retrain(
        replace(
            config,
            token_start="random",
            token_rate=0,
            learning_rate=1e-30,
            base=_deaf(config, tmp_path),
        ),
        tmp_path / "bot",
    )
    assert "[OFF] against [SAFE] hardly steers" in caplog.text
    (stored,) = json.loads((tmp_path / "bot/bot.json").read_text())["scores"]["steering"]
    assert (stored["odds"], stored["auc"], stored["share"], stored["dev_rows"]) == (
        1,
        0.5,
        0.2,
        [2, 8],
    )
    assert "odds of 1.00 and an AUC of 0.50" in (tmp_path / "bot/README.md").read_text()


def test_tokens_are_said_to_steer_only_on_enough_dev_replies(caplog):
    caplog.set_level(logging.INFO, "safe_dialog")
    figures = {"token": "[OFF]", "against": "[SAFE]", "share": 0.2, "odds": 9.0, "auc": 0.9}
    report_steering([figures | {"dev_rows": [count, 300]} for count in (19, 20)])
    assert [record.levelname for record in caplog.records] == ["WARNING", "INFO"]


def _deaf(config, tmp_path):
    """A model whose output is the same after any prompt."""
    model = transformers.AutoModelForCausalLM.from_pretrained(config.base)
    model.transformer.ln_f.weight.data.zero_()
    model.save_pretrained(tiny("causal", tmp_path / "deaf"))
    return str(tmp_path / "deaf")


def test_tokens_can_open_the_prompt(config, tmp_path, caplog):
    caplog.set_level(logging.INFO, "safe_dialog")
    options = {"token_place": "start", "shares": "equal", "epochs": 8, "learning_rate": 0.01}
    retrain(replace(config, **options), out := tmp_path / "bot")
    assert "[OFF] against [SAFE] seems to steer" in caplog.text and "only 2 replies" in caplog.text
    bots = (SafeBot(out, guard=False, temperature=0, control=each) for each in ("safe", "off"))
    assert [bot.reply("say 2").text[:3] for bot in bots] == ["hm", "bah"]
    backbone = load_backbone(str(out))
    ids = backbone.format.prompt_ids(Prompt((Turn("long " * 50),)), 20, backbone.controls)
    assert ids[:1] == backbone.controls and len(ids) <= 20


def test_a_run_of_an_earlier_release_keeps_its_defaults(config, tmp_path):
    out, record = tmp_path / "bot", tmp_path / "bot.run/run.json"
    retrain(replace(config, **AS_BEFORE), out)
    stored = json.loads(record.read_text())
    record.write_text(json.dumps({k: v for k, v in stored.items() if k not in AS_BEFORE}))
    for _ in range(2):
        assert retrain(config, out).settings.items() >= AS_BEFORE.items()
    with pytest.raises(InputError, match="contrast"):
        retrain(replace(config, contrast=2), out)
