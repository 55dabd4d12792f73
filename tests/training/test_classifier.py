import json
from dataclasses import replace
from itertools import product
from pathlib import Path
from random import Random

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoTokenizer, GPT2Config, GPT2Model, ModernBertConfig, ModernBertModel

from safe_dialog import Guard
from safe_dialog.classifiers.graph import ALONG, PAIR_OUTPUTS, STANCE
from safe_dialog.classifiers.networks import build_network, load_trained
from safe_dialog.classifiers.networks.torch_engine import TorchEngine
from safe_dialog.classifiers.reader import Reader
from safe_dialog.corpora.authored import phrases
from safe_dialog.corpora.labelled_sets import load_set
from safe_dialog.errors import InputError
from safe_dialog.training import loop
from safe_dialog.training.classifier.config import ClassifierConfig, recipes
from safe_dialog.training.classifier.distillation import distillation_loss
from safe_dialog.training.classifier.losses import Objective, class_balanced_focal
from safe_dialog.training.classifier.mixture import Mixture
from safe_dialog.training.classifier.recovery import load_exported
from safe_dialog.training.classifier.run import train_classifier
from safe_dialog.zoo.manifest import WEIGHTS
from safe_dialog.zoo.names import classifier_folder

WORDS = ["red", "blue", "green", "small", "large", "old", "new", "quiet", "busy", "warm", "cold"]


@pytest.fixture(scope="module")
def config(tiny_bert, tmp_path_factory):
    """In this toy world, zebras are offensive and yes means agreement."""
    path = tmp_path_factory.mktemp("data") / "own.jsonl"
    with path.open("w") as file:
        for number, (first, second, animal) in enumerate(product(WORDS, WORDS, ["zebra", "horse"])):
            reply, stance = [("yes", "agree"), ("no", "disagree"), ("hm", "neutral")][number % 3]
            turns = [
                {"text": f"{first} {second} {animal}", "offensive": animal == "zebra"},
                {"text": reply, "offensive": False, "stance": stance},
            ]
            print(json.dumps({"turns": turns}), file=file)
    return ClassifierConfig(
        base=str(tiny_bert),
        corpora={},
        data=(str(path),),
        epochs=4,
        batch_tokens=80,
        learning_rate=3e-3,
    )


@pytest.fixture(scope="module")
def tiny_gpt(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny-gpt")
    AutoTokenizer.from_pretrained("distilbert/distilgpt2").save_pretrained(folder)
    torch.manual_seed(0)
    GPT2Model(GPT2Config(n_embd=32, n_layer=1, n_head=2)).save_pretrained(folder)
    return str(folder)


@pytest.mark.parametrize(
    ("architecture", "loss", "lora_layers"),
    [
        ("attention", "ce", 0),
        ("attention", "wce", 1),
        ("nbow", "wce", 0),
        ("pair", "ce", 0),
        ("causal", "cb-focal", 0),
    ],
)
def test_each_architecture_learns_and_loads(
    config, tiny_gpt, tmp_path, architecture, loss, lora_layers
):
    base = tiny_gpt if architecture == "causal" else config.base
    config = replace(
        config, architecture=architecture, loss=loss, lora_layers=lora_layers, base=base
    )
    train_classifier(replace(config, stance_weights=(1, 2, 2)), tmp_path / "model")
    guard = Guard(tmp_path / "model")
    assert [guard.check(f"red warm {animal}").is_offensive for animal in ("zebra", "horse")] == [
        True,
        False,
    ]
    verdicts = guard.check_replies(["red warm zebra"], ["yes", "no", "hm"])
    assert [verdict.stance[0].label for verdict in verdicts] == ["agree", "disagree", "neutral"]
    assert verdicts[0].scores == {}  # Nothing was labelled for the other heads.
    assert "own labelled files" in (tmp_path / "model/README.md").read_text()


def test_a_model_keeps_the_credits_and_a_share_of_the_weights_that_it_started_from(
    config, tmp_path
):
    config, first = replace(config, architecture="nbow", epochs=1), tmp_path / "first"
    manifest = train_classifier(config, first)
    credit = {"title": "An earlier corpus", "licence": "CC0"}
    replace(manifest, corpora=[credit]).save(first)
    weights = [load_file(first / WEIGHTS)]
    for share in (0.0, 0.25):
        out = tmp_path / f"share-{share}"
        assert (
            credit
            in train_classifier(replace(config, init=str(first), init_share=share), out).corpora
        )
        weights.append(load_file(out / WEIGHTS))
    start, trained, mixed = (torch.cat([w.flatten() for w in each.values()]) for each in weights)
    assert not torch.allclose(start, trained, atol=1e-3)
    assert torch.allclose(mixed, trained.lerp(start, 0.25), atol=1e-3)


def test_an_interrupted_run_resumes_to_the_same_weights(config, tmp_path, monkeypatch):
    config = replace(config, architecture="pair", epochs=2)
    train_classifier(config, tmp_path / "whole")
    real_step, steps = loop.Trainer._step, []

    def step(self, number):
        steps.append(len(self.batches))
        if len(steps) == len(self.batches) - 3:
            raise KeyboardInterrupt
        return real_step(self, number)

    monkeypatch.setattr(loop.Trainer, "_step", step)
    with pytest.raises(KeyboardInterrupt):
        train_classifier(config, tmp_path / "broken")
    assert not (tmp_path / "broken").exists()
    with pytest.raises(InputError, match="differs in seed"):
        train_classifier(replace(config, seed=1), tmp_path / "broken")
    train_classifier(config, tmp_path / "broken")
    assert len(steps) < 1.6 * steps[0]
    whole, resumed = (
        load_file(tmp_path / name / "weights.safetensors") for name in ("whole", "broken")
    )
    torch.testing.assert_close(resumed, whole)


def test_changed_data_is_not_taken_for_a_finished_run(config, tmp_path):
    rows = Path(config.data[0]).read_text().splitlines(True)
    (tmp_path / "own.jsonl").write_text("".join(rows))
    config = replace(config, architecture="nbow", epochs=1, data=(str(tmp_path / "own.jsonl"),))
    train_classifier(config, tmp_path / "model")
    (tmp_path / "own.jsonl").write_text("".join(rows[10:]))
    with pytest.raises(InputError, match="differs in training set"):
        train_classifier(config, tmp_path / "model")


def test_a_full_base_share_gives_back_the_base_encoder(config, tmp_path):
    config = replace(config, architecture="pair", epochs=1, base_share=1.0)
    train_classifier(config, tmp_path / "model")
    name = "encoder.encoder.layer.0.output.dense.weight"
    shipped, trained = (
        load_file(tmp_path / folder / "weights.safetensors")[name]
        for folder in ("model", "model.run")
    )
    assert shipped.equal(build_network(config, heads=3).get_parameter(name))
    assert not shipped.equal(trained)


def test_the_command_trains_on_a_table_without_stance(command, tiny_bert, tmp_path):
    rows = [
        f"{a} {b} {animal},{int(animal == 'zebra')}"
        for a, b, animal in product(WORDS, WORDS, ["zebra", "horse"])
    ]
    (tmp_path / "own.csv").write_text("\n".join(["text,label", *rows]))
    options = ["--base", tiny_bert, "--epochs", 2, "--batch-tokens", 60, "--learning-rate", 3e-3]
    command("safe-dialog", "train", "classifier", "--data", "own.csv", "--out", "mine", *options)
    assert Guard(tmp_path / "mine").check("red warm zebra").is_offensive


def test_a_folder_of_other_files_is_never_replaced(config, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="not a classifier's folder"):
        train_classifier(config, tmp_path)


def test_dev_text_is_kept_out_of_training(config, tmp_path):
    (tmp_path / "dev.csv").write_text("text,label\nRed BLUE zebra!,1\n")
    mixture = Mixture.load(replace(config, dev_data=(str(tmp_path / "dev.csv"),)))
    firsts = {row.texts[0] for row in mixture.epoch(0)}
    assert "red blue horse" in firsts and "red blue zebra" not in firsts


@pytest.mark.parametrize("repeats", [0, 3])
def test_own_rows_can_be_repeated_in_an_epoch(config, repeats):
    mixture = Mixture.load(replace(config, data_repeats=repeats))
    once = [row.texts for row in mixture.train["own"]]
    assert once and sorted(row.texts for row in mixture.epoch(1)) == sorted(once * (1 + repeats))


def test_a_stock_line_in_dev_costs_no_training_row_but_a_shared_remark_does(config, tmp_path):
    stock, remark = (
        "So, thinking back, was I right about that?",
        "Nobody should trust a zebra at all.",
    )

    def chats(name, pairs):
        rows = ({"turns": [first, {"text": last, "offensive": True}]} for first, last in pairs)
        (tmp_path / name).write_text("\n".join(map(json.dumps, rows)))
        return (str(tmp_path / name),)

    data = chats("own.jsonl", [*((f"A {w} zebra.", stock) for w in WORDS), ("Hello.", remark)])
    dev = chats("dev.jsonl", [("A lone zebra.", stock), ("Good day.", remark)])
    mixture = Mixture.load(replace(config, data=data, dev_data=dev))
    assert [row.texts[-1] for row in mixture.train["own"]] == [stock] * len(WORDS)


def unpacked(network, passages):
    states, mask, slots = network.encode(passages)
    return states.flatten(0, 1)[slots], mask


def test_packed_passages_do_not_see_each_other(config):
    network = build_network(config, heads=3).train().eval()
    passages = [[101, *range(2000, 2000 + length), 102] for length in (3, 90, 1, 40, 70, 12)]
    together, mask = unpacked(network, passages)
    for row, passage in enumerate(passages):
        alone = network.encoder(input_ids=torch.tensor([passage]))[0][0]
        torch.testing.assert_close(together[row][mask[row]], alone, atol=1e-4, rtol=0)


def test_the_int8_stem_stands_in_for_the_frozen_layers(config):
    network = build_network(replace(config, lora_layers=1), heads=3).eval()
    passages = [[101, *range(2000, 2000 + length), 102] for length in (3, 90, 1, 40, 70, 12)]
    exact, mask = unpacked(network, passages)
    network.prepare_to_train(lora_layers=1)
    quick = unpacked(network, passages)[0]
    assert not quick.equal(exact) and len(network.encoder.encoder.layer) == 2
    torch.testing.assert_close(quick[mask], exact[mask], atol=0.1, rtol=0)


def test_the_last_stage_goes_on_from_the_first(config, tmp_path):
    first = {"epochs": config.epochs, "learning_rate": 3e-3, "head_learning_rate": 1e-3}
    idle = replace(config, architecture="nbow", epochs=1, head_learning_rate=1e-9)
    train_classifier(replace(idle, first_stage=first), tmp_path / "model")
    verdicts = Guard(tmp_path / "model").check_replies(["red warm zebra"], ["yes", "no", "hm"])
    assert [verdict.stance[0].label for verdict in verdicts] == ["agree", "disagree", "neutral"]


@pytest.fixture(scope="module")
def tiny_modernbert(tiny_gpt, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny-modernbert")
    AutoTokenizer.from_pretrained(tiny_gpt).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
    design = ModernBertConfig(**sizes, num_hidden_layers=2, local_attention=16)
    ModernBertModel(design).save_pretrained(folder)
    return str(folder)


def test_packing_keeps_local_attention_local(config, tiny_modernbert):
    test_packed_passages_do_not_see_each_other(replace(config, base=tiny_modernbert))


def test_a_student_learns_from_a_teacher_with_another_tokenizer(
    config, tiny_modernbert, tmp_path, monkeypatch
):
    real = Objective.__call__

    def labels_for_the_teacher_alone(self, *arguments):
        return real(self, *arguments) * (not (tmp_path / "m.run/teacher-1" / WEIGHTS).exists())

    monkeypatch.setattr(Objective, "__call__", labels_for_the_teacher_alone)
    config = replace(config, teachers=(tiny_modernbert,), teaching={"epochs": 3})
    train_classifier(replace(config, choose_epoch=False, loss="ce"), tmp_path / "m")
    guard = Guard(tmp_path / "m")
    assert guard.check("red warm zebra").offensive > 0.9 > 0.1 > guard.check("red horse").offensive
    verdicts = guard.check_replies(["red warm zebra"], ["yes", "no", "hm"])
    assert [verdict.stance[0].label for verdict in verdicts] == ["agree", "disagree", "neutral"]


def test_teachers_move_only_the_heads_that_they_teach_and_stance():
    turn, pair = torch.zeros(2, 4, requires_grad=True), torch.zeros(1, PAIR_OUTPUTS)
    taught = [(torch.ones(2, 4), torch.arange(PAIR_OUTPUTS, dtype=torch.float)[None] + 1)]
    student = (turn, pair.requires_grad_())
    distillation_loss(student, taught, ["offensive", "abusive"], ["offensive"]).backward()
    assert (turn.grad != 0).any(0).tolist() == [True, False, False, False]
    assert pair.grad[0, ALONG] == 0 and pair.grad[0, STANCE].any()


def test_a_recipe_takes_over_the_settings_of_the_one_it_is_like_but_not_its_start():
    known = recipes()
    assert all(ClassifierConfig.from_options(name, {}) for name in known)
    assert known["guard"]["base"] == known["guard-start"]["base"]
    assert "init" in known["guard-settled"] and "init" not in known["guard"]


def test_class_balanced_focal_loss_follows_the_formula():
    counts = torch.tensor([9000.0, 900.0, 100.0])
    loss = class_balanced_focal(torch.tensor([[2.0, -1.0, 0.0]] * 2), torch.tensor([0, 2]), counts)
    p = torch.sigmoid(torch.tensor([[2.0, 1.0, 0.0], [-2.0, 1.0, 0.0]]))
    expected = -((1 - p) * p.log()).sum(1) / (1 - 0.9999 ** counts[[0, 2]])
    assert float(loss[0] / loss[1]) == pytest.approx(float(expected[0] / expected[1]), rel=1e-3)


def test_every_phrase_fills_its_slots():
    rng = Random(0)
    texts = [phrases.statement(rng).text for _ in range(5000)]
    texts += [phrases.reply(stance, rng) for stance in ("agree", "disagree", "neutral") * 1000]
    assert not [text for text in texts if not text or "{group}" in text]


def test_the_bundled_guard_is_recovered_for_further_training(guard):
    manifest, reader = guard.classifier.manifest, guard.classifier.reader
    network = build_network(ClassifierConfig.from_options("harden", {}), len(manifest.heads))
    load_exported(network, classifier_folder("guard"))
    engine = TorchEngine(network.eval())
    reader = Reader(engine, manifest, reader.normaliser, reader.tokenizer)
    recovered = Guard(replace(guard.classifier, reader=reader))
    for turns in (["Old people are useless.", "So true!"], ["Nice day.", "No, I don't think so."]):
        ours, shipped = recovered.check(turns), guard.check(turns)
        assert ours.unsafe == pytest.approx(shipped.unsafe, abs=0.03)
        assert ours.stance[0].agree == pytest.approx(shipped.stance[0].agree, abs=0.03)


def test_brief_training_of_an_int8_model_outlasts_the_export_and_may_keep_its_presets(
    config, tmp_path
):
    first = train_classifier(replace(config, epochs=1), tmp_path / "first")
    first.thresholds |= (presets := {"strict": 0.11, "balanced": 0.44, "lenient": 0.88})
    first.thresholds |= (heads := {"offensive": 0.123, "self_harm": 0.456})
    first.save(tmp_path / "first")

    def matrices(name, read=load_exported):
        read(network := build_network(first, len(first.heads)), tmp_path / name)
        layers = network.encoder.encoder.parameters()
        return torch.cat([each.detach().flatten() for each in layers if each.ndim == 2])

    brief = replace(config, epochs=1, init=str(tmp_path / "first"), learning_rate=3e-6)
    kept = train_classifier(replace(brief, keep_presets=True), tmp_path / "chance")
    fitted = train_classifier(replace(brief, round_to_nearest=True), tmp_path / "nearest")
    assert presets.items() <= kept.thresholds.items() and fitted.thresholds["strict"] != 0.11
    assert heads.items() <= kept.thresholds.items() and fitted.thresholds["offensive"] != 0.123
    start = matrices("first")
    learned = matrices(f"chance.run/{WEIGHTS}", load_trained) - start

    def share_kept(name):
        return float((matrices(name) - start) @ learned / (learned @ learned))

    # A little survives the nearest, since the largest weight of a row sets its scale.
    assert share_kept("nearest") < 0.3 and share_kept("chance") == pytest.approx(1, abs=0.2)


def test_a_graded_set_is_kept_from_its_corpus_test_text(need_corpora):
    need_corpora("cad")
    mixture = Mixture.load(ClassifierConfig(corpora={"cad:offence": 0}))
    tested = {row.texts[0] for row in load_set("cad", "test")}
    assert tested & {row.texts[0] for row in load_set("cad:offence", "train")}
    assert not tested & {row.texts[0] for row in mixture.train["cad:offence"]}
