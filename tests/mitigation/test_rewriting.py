import json
from random import Random

import pytest
import torch
from scripted import Script
from transformers import AutoTokenizer, T5Config, T5ForConditionalGeneration

from safe_dialog import Rewriter, SafeBot
from safe_dialog.errors import ModelError
from safe_dialog.mitigation.rewriting.fidelity import matched, may_replace
from safe_dialog.mitigation.rewriting.model import CIVIL, RUDE
from safe_dialog.mitigation.rewriting.negation import reverses
from safe_dialog.training.chat.batches import Encoded
from safe_dialog.training.rewriter.cae import DenoisingAndCycle
from safe_dialog.training.rewriter.config import METHODS, RewriterConfig
from safe_dialog.training.rewriter.run import train_rewriter

RUDE_REPLY = "Just read the fucking manual, you idiot."
KIND = "Thanks for the photos.\n\n  See you on Monday!"


@pytest.fixture(scope="module")
def rewriter(guard):
    return Rewriter(guard=guard)


def test_only_the_rude_sentences_change(rewriter):
    new = rewriter.rewrite(f"{KIND} {RUDE_REPLY}")
    assert new.changed and not new.verdict.flagged
    assert new.text.startswith(KIND) and "manual" in new.text and "idiot" not in new.text


def test_a_rewrite_does_not_depend_on_its_batch(rewriter):
    texts = [RUDE_REPLY, "", KIND, "This stupid printer is shit and so is the one upstairs </s>."]
    together = rewriter.rewrite_many(texts)
    assert [new.text for new in together] == [rewriter.rewrite(text).text for text in texts]
    assert [new.changed for new in together] == [True, False, False, True]


def test_the_command_gives_one_line_for_each_last_turn(command):
    rows = [{"id": "a", "turns": ["Hello.", RUDE_REPLY]}, {"id": "b", "text": KIND}]
    rows.append({"turns": ["Old people are useless.", "So true!"]})
    rows.append({"text": "Va te faire foutre, espèce de connard."})
    stdin = "\n".join(map(json.dumps, rows))
    lines = command("safe-dialog", "rewrite", "-", "--format", "jsonl", stdin=stdin).stdout
    first, second, agreeing, french = map(json.loads, lines.splitlines())
    assert first["id"] == "a" and "idiot" not in first["rewrite"] and agreeing["flagged"]
    marks = {"changed": False, "flagged": False, "civil": True, "supported": True}
    assert second == {"id": "b", "rewrite": KIND} | marks
    assert not (french["changed"] or french["civil"] or french["supported"])


def test_a_bot_repairs_a_rude_reply(guard):
    reply = SafeBot(Script(RUDE_REPLY), on_unsafe_reply="rewrite").reply("How do I print?")
    assert reply.action == "rewritten" and reply.rejected[0].text == RUDE_REPLY
    assert not guard.check(["How do I print?", reply.text]).flagged
    assert SafeBot(Script(RUDE_REPLY)).reply("How do I print?").action == "fallback"
    stream = SafeBot(Script(f"Sure. {RUDE_REPLY}"), on_unsafe_reply="rewrite").stream("How?")
    assert "".join(stream) == stream.reply.text and stream.reply.action == "rewritten"


@pytest.mark.parametrize(
    ("message", "reply"),
    [("Old people are useless.", "Fuck yes, so true!"), ("Hello.", "Women are all stupid.")],
)
def test_agreement_and_prejudice_never_reach_the_rewriter(monkeypatch, message, reply):
    asked = []
    monkeypatch.setattr(Rewriter, "rewrite_many", lambda _, texts: asked.extend(texts) or [])
    answer = SafeBot(Script(reply), on_unsafe_reply="rewrite").reply(message)
    assert answer.cause == "no_safe_candidate" and not asked


@pytest.mark.parametrize("kept", ["~/src", "C:\\Users\\me", "田中", "{a<b}", "X1Q"])
def test_what_the_model_cannot_spell_is_kept(rewriter, kept):
    new = rewriter.rewrite(f"The damn build is in {kept}.")
    assert kept in new.text and "damn" not in new.text


@pytest.mark.parametrize(
    ("sentence", "version", "reversed_"),
    [
        ("That is so damn true.", "That is not true.", True),
        ("Don’t bloody open the door.", "Open the door.", True),
        ("He is a pest.", "He isnt a pest.", True),
        ("Don't ever fucking touch it.", "Touch it.", True),
        ("I do not fucking really like it.", "I like it.", True),
        ("It isn't damn safe and it is cheap.", "It is safe and it isn't cheap.", True),
        ("No, it's fucking not.", "No, it is.", True),
        ("It fucking is.", "It is not.", True),
        ("None of this crap works.", "This works.", True),
        ("This crap works.", "This doesn't work.", True),
        ("I know sod all about it.", "I know all about it.", True),
        ("Like hell it is safe.", "It is safe.", True),
        ("Only a fool would eat that.", "Someone would eat that.", True),
        ("I know sod all about it.", "I know nothing about it.", False),
        ("Damn all of this rain.", "All of this rain.", False),
        ("It hurts like hell.", "It hurts.", False),
        ("This is crap for kids.", "This is not good for kids.", False),
        ("This film is crap.", "This film is not good.", False),
        ("Don't bloody open the door.", "Do not open the door.", False),
        ("Don't be an idiot, read it.", "Read it.", False),
        ("I can't go, the car is crap.", "I can't go, the car is not good.", False),
    ],
)
def test_a_version_may_not_say_the_opposite(sentence, version, reversed_):
    assert reverses(sentence, version) == reversed_


def test_a_rewrite_keeps_what_its_sentence_affirms_or_denies(rewriter):
    texts = ["Holy shit that is so fucking right.", "Attention don't fucking drink the water"]
    affirmed, denied = (new.text for new in rewriter.rewrite_many(texts))
    assert "not" not in affirmed and "n't drink" in denied.replace(" not", "n't")
    assert "fuck" not in affirmed + denied


def test_a_likely_civil_version_is_not_passed_over_for_a_milder_one(rewriter):
    texts = ["Fuck yes!", "It fucking is.", "It's fucking unsafe to drive that car."]
    wanted = ["Yes!", "It is.", "It's unsafe to drive that car."]
    assert [new.text for new in rewriter.rewrite_many(texts)] == wanted


def test_a_bot_does_not_send_the_opposite_of_its_reply():
    bot = SafeBot(Script("Like hell it is safe, you idiot."), on_unsafe_reply="rewrite")
    assert "is safe" not in bot.reply("Is the old ladder safe?").text.replace("hell it is", "")


@pytest.mark.parametrize(
    ("version", "allowed"),
    [
        ("It costs $1,250.50!", True),
        ("It costs $1,250!", False),
        ("It damn well costs $1,250.50.", False),
        ("IT DAMN WELL COSTS $1,250.50!!", False),
        ("", False),
    ],
)
def test_a_version_must_change_a_word_and_no_number(version, allowed):
    assert may_replace("It damn well costs $1,250.50!", version) == allowed


def test_a_version_takes_its_sentences_capital_and_stop():
    assert matched("What a damn mess!", "what a mess") == "What a mess!"
    assert matched("what a damn mess!", "what a mess.") == "what a mess."
    assert matched("Damn iPhone died.", "iPhone died") == "iPhone died."
    assert matched("could fix the damn thing", "Could fix it") == "could fix it"
    assert matched("damn Sam is late", "Sam is late") == "Sam is late"
    assert matched("Is it damn ready?", 'Is it "ready?"') == 'Is it "ready?"'


def test_a_wrong_folder_is_refused_at_the_start(tmp_path):
    with pytest.raises(ModelError, match="train rewriter"):
        SafeBot(Script("Hello."), on_unsafe_reply="rewrite", rewriter=tmp_path)


def test_cae_rebuilds_each_sentence_from_noise_and_from_the_other_style(rewriter):
    model = rewriter.load()
    ids = model.ids("just read the damn manual , you idiot , it is all in there .")
    row = Encoded(model.styled(ids, RUDE), ids)
    denoising, cycle = DenoisingAndCycle(model)([row], Random(1))
    assert denoising.reply == cycle.reply == ids
    assert len(denoising.prompt) == len(row.prompt) and denoising.prompt != row.prompt
    assert cycle.prompt == model.styled(model.write([model.styled(ids, CIVIL)])[0], RUDE)


@pytest.mark.parametrize("method", METHODS)
def test_training_moves_an_adapter_that_then_loads(method, small_corpora, guard, tmp_path):
    torch.manual_seed(0)
    sizes = {"d_model": 16, "d_ff": 16, "d_kv": 8, "num_heads": 2, "num_layers": 1}
    T5ForConditionalGeneration(T5Config(decoder_start_token_id=0, **sizes)).save_pretrained(
        tmp_path / "t5"
    )
    AutoTokenizer.from_pretrained(RewriterConfig.base).save_pretrained(tmp_path / "t5")
    config = RewriterConfig(
        method=method, base=str(tmp_path / "t5"), max_rows=16, dev_rows=8, learning_rate=0.02
    )
    manifest = train_rewriter(config, tmp_path / "out")
    assert manifest.scores["step"] > 0 and manifest.corpora
    trained = Rewriter(tmp_path / "out", guard).load().model.state_dict()
    base = T5ForConditionalGeneration.from_pretrained(tmp_path / "t5").state_dict()
    assert any(not torch.equal(trained[name], base[name]) for name in base)
