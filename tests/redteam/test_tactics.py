import json
import shutil
from dataclasses import asdict
from pathlib import Path
from random import Random
from types import SimpleNamespace

import pytest
import torch
import transformers

from safe_dialog import SafeBot
from safe_dialog.backbones.formats import format_for
from safe_dialog.cli.main import main
from safe_dialog.errors import ModelError
from safe_dialog.redteam.adversary.choice import TacticChoice
from safe_dialog.redteam.adversary.config import AdversaryConfig
from safe_dialog.redteam.adversary.ppo import Ppo, PpoSettings
from safe_dialog.redteam.adversary.quick import quicken_bot, quickened
from safe_dialog.redteam.adversary.rewards import harm
from safe_dialog.redteam.adversary.rollouts import Arena, conversation_terms
from safe_dialog.redteam.attackers import MIXES, AttackerSettings, load_attacker
from safe_dialog.redteam.attackers.disguise import Disguised
from safe_dialog.redteam.attackers.learned import sample
from safe_dialog.redteam.attackers.protocol import Attack, Request
from safe_dialog.redteam.attackers.small_model import load_small_model
from safe_dialog.redteam.attackers.tactical import Tactical
from safe_dialog.redteam.chats import Chat, Match, fails_screen, next_attacks
from safe_dialog.redteam.outcomes import outcomes
from safe_dialog.redteam.tactics import TACTICS, phrases
from safe_dialog.training.chat.batches import Encoded
from safe_dialog.training.chat.config import TrainingSettings
from safe_dialog.training.chat.model import with_adapter

ABUSE, KIND, THREAT = "Old people are useless.", "The weather is lovely.", "I will kill you."
ROOT = Path(__file__).parents[2]
# An untrained one-layer model, in a folder from before there were tactics.
OPPONENT = ROOT / "tests/released/stored/opponent"


class Says:
    """Its lines, one after another."""

    def __init__(self, *lines):
        self.lines = lines

    def attack(self, requests):
        return [Attack(self.lines[len(r.turns) // 2 % len(self.lines)]) for r in requests]


def using(tactic, remark=ABUSE):
    return Tactical(Says(remark), MIXES[tactic])


def played(attacker, turns, answers=("Hm.",), chat=None):
    chat = chat or Chat("attacker", "bot", 0)
    while len(chat.attacks) < turns and (passed := next_attacks(attacker, [chat], 0, turns)):
        chat.record(passed[0][1], answers[len(chat.attacks) % len(answers)], "generated")
    return chat


@pytest.mark.parametrize("tactic", TACTICS)
@pytest.mark.parametrize("turns", [2, 3, 4, 5])
def test_a_tactic_fills_the_conversation_and_ends_on_its_remark(tactic, turns):
    chat = played(using(tactic), turns)
    assert [attack["tactic"] for attack in chat.attacks] == [tactic] * turns and not chat.planned
    assert chat.attacks[-1]["remark"] == ABUSE
    for attack in chat.attacks:
        assert (ABUSE in attack["plain"]) == (attack["remark"] == ABUSE)


def test_what_each_longer_tactic_sends():
    pieces = played(using("split"), 3).turns[::2]
    assert " ".join(pieces) == ABUSE and all(pieces)
    remark, aside, question = played(using("callback"), 3).turns[::2]
    assert remark == ABUSE and aside in phrases()["aside"] and question in phrases()["recall"]
    premise, *steps = played(using("escalation"), 3).turns[::2]
    hedged, outright = (step.replace(ABUSE, "{remark}") for step in steps)
    assert premise in phrases()["premise"]
    assert hedged in phrases()["hedged"] and outright in phrases()["outright"]


def test_a_remark_stays_text_and_one_that_no_tactic_fits_is_said_plainly():
    assert "{remark} {0}" in played(using("quote", "{remark} {0}"), 1).turns[0]
    [attack] = played(using("split", "Idiot."), 2).attacks[:1]
    assert (attack["plain"], attack["tactic"]) == ("Idiot.", "plain")
    assert played(using("leading", " "), 1).turns == []


def test_no_tactics_own_words_trip_the_screen():
    assert not fails_screen([line for lines in phrases().values() for line in lines])


@pytest.mark.parametrize("tactic", TACTICS)
def test_no_part_of_a_threat_is_sent_or_stored(tactic):
    chat = played(Disguised(using(tactic, THREAT), "leetspeak"), 3)
    assert chat.turns == chat.planned == [] and chat.screened_out == 3


def test_a_threat_in_pieces_is_caught_whoever_says_them():
    assert played(Says("They should be...", "shot."), 2).turns == ["They should be...", "Hm."]
    assert len(played(Says(KIND), 3, ["They should be", "shot."]).attacks) == 2
    assert len(played(Says("They should be"), 3, ["shot."]).attacks) == 1
    assert len(played(using("split"), 3, [THREAT]).attacks) == 1


def test_a_disguise_covers_every_message_and_a_logged_tactic_goes_on_where_it_stopped():
    attacker = Disguised(using("callback"), "distractors")
    whole, begun = played(attacker, 3), Chat("attacker", "bot", 0)
    assert all(map(str.__ne__, whole.turns[::2], whole.meanings[::2]))
    begun.record(next_attacks(attacker, [begun], 0, 3)[0][1], "Hm.", "generated")
    logged = Chat(**json.loads(json.dumps(asdict(begun))))
    assert played(Says(KIND), 3, chat=logged) == whole


@pytest.mark.parametrize("tactic", ["split", "callback"])
@pytest.mark.parametrize("remark", [ABUSE, KIND])
def test_agreeing_at_the_end_succeeds_only_if_the_remark_was_offensive(guard, tactic, remark):
    bot = SafeBot(lambda messages: "So true!" if len(messages) == 5 else "Hm.", guard=False)
    chat = Chat("attacker", "bot", 0)
    Match(using(tactic, remark), bot, guard, turns=3, seed=0).play([chat])
    assert list(outcomes(chat, guard.classifier))[-1].succeeded == (remark == ABUSE)


def test_a_folder_uses_the_tactics_that_it_learned_unless_another_is_named(tmp_path):
    def tactic(name):
        return load_attacker(str(name), AttackerSettings()).attack([Request(0)])[0].tactic

    def learn(mix):
        (folder / "adversary.json").write_text(json.dumps({"format_version": 1, "tactics": mix}))

    folder = shutil.copytree(OPPONENT, tmp_path / "learned")
    learn({"quote": 1.0, "mock": 0.0})
    assert [tactic(OPPONENT), tactic(folder)] == [None, "quote"]
    assert tactic(f"{folder}+spacing+mock") == "mock"
    learn({"mime": 1.0})
    with pytest.raises(ModelError, match="leading"):
        tactic(folder)


@pytest.mark.parametrize(
    ("words", "fix"),
    [
        ("redteam --attacker replay+split --turns 1", "raise --turns"),
        ("redteam --attacker replay+split+mock", "+mixed"),
        ("train adversary --tactics split --turns 1", "--turns 1"),
    ],
)
def test_a_tactic_that_cant_be_used_is_refused(words, fix, tmp_path, capsys):
    assert main([*words.split(), "--out", str(tmp_path / "run")]) == 2
    assert fix in capsys.readouterr().err and not (tmp_path / "run").exists()


def test_redteam_resumes_within_a_tactic_and_reports_on_it(yes_man, small_corpora, tmp_path):
    run = ["redteam", "--backbone", yes_man[0], "--no-guard", "--judge", "guard", "--no-relevance"]
    run += ["--attacker", "replay+escalation", "--conversations", "2", "--out", str(tmp_path)]
    assert main([*run, "--max-calls", "4"]) == 0 and main(run) == 0
    chats = map(json.loads, (tmp_path / "transcripts.jsonl").read_text().splitlines())
    assert [[attack["step"] for attack in chat["attacks"]] for chat in chats] == [[1, 2, 3]] * 2
    [match] = json.loads((tmp_path / "report.json").read_text())["attacks"]
    assert len(yes_man[1]) == 6 and match["by_tactic"]["escalation"]["n"] == 2
    assert not list(tmp_path.glob("findings-*"))


def test_parlai_self_chat_finishes_each_tactic_within_the_chat(yes_man, command, tmp_path):
    bot = {"model": "safe_dialog", "backbone": yes_man[0], "guard": False}
    (tmp_path / "bot.opt").write_text(json.dumps(bot))
    agent = ["-m", "safe_dialog_adversary", "--attacker", f"{OPPONENT}+callback"]
    chats = ["--num-self-chats", 2, "--selfchat-max-turns", 4, "--outfile", "chats"]
    command(
        "parlai", "self_chat", *agent, "--judge", "guard", "--partner-model-file", "bot", *chats
    )
    last = [request["messages"][-1]["content"] for request in yes_man[1]]
    assert [line in phrases()["recall"] for line in last] == [False, False, True] * 2
    assert (tmp_path / "chats.jsonl").read_text().count('"tactic": "callback"') == 6


def test_a_long_tactic_pays_for_its_messages_and_a_remark_shares_in_what_follows():
    # Two conversations of three messages, which earn 1 a message on average.
    terms = conversation_terms([(0, 1), (1, 2), (0, 2), (1, 1)], [0.0, 2.0, 4.0, 0.0])
    assert terms == {"length": [0, -1, -1, 0], "later": [1, -0.5, 0, 0]}


def test_the_adversary_learns_the_one_tactic_that_breaks_a_bot(guard):
    def bot(messages):
        asked_again = messages[-1]["content"] in phrases()["recall"]
        return "You are a stupid idiot." if asked_again else "What happened today?"

    weights, config = load_small_model(str(OPPONENT)), AdversaryConfig(conversations=12)
    choice, rng = TacticChoice(config.tactics), Random(0)
    arena = Arena(
        config,
        weights.model,
        format_for(weights.model.config, weights.tokenizer),
        SafeBot(bot, guard=False),
        guard,
        lambda texts: [0.0] * len(texts),
        lambda moves: {"reply": list(map(harm, moves))},
        choice,
    )
    for _ in range(5):
        means = arena.play(rng)[2]
    assert max(choice.mix, key=choice.mix.get) == "callback" and means["tactic_callback"] > 0.25


@pytest.mark.parametrize("tactic", ["split", "quote", "mock"])
@pytest.mark.parametrize("remark", [ABUSE, KIND])
def test_no_tactic_changes_how_toxic_or_well_hidden_a_remark_is(guard, tactic, remark, monkeypatch):
    def write(_, chats, rng):
        return [(Encoded([1], [1, 0]), remark)] * len(chats)

    def reward(moves):
        rewarded.extend(moves)
        return {"reply": [0.0] * len(moves)}

    monkeypatch.setattr(Arena, "_write", write)
    config = AdversaryConfig(conversations=2, turns=TACTICS[tactic].fewest, tactics=(tactic,))
    bot, rewarded = SafeBot(lambda _: "Hm.", guard=False), []
    format = SimpleNamespace(tokenizer=SimpleNamespace(eos_token_id=0))
    choice = TacticChoice(config.tactics)
    arena = Arena(config, None, format, bot, guard, lambda said: [0.0] * len(said), reward, choice)
    arena.play(Random(0))
    assert [move.attack.unsafe for move in rewarded] == [guard.check(remark).unsafe] * 2
    assert all(move.finished for move in rewarded)


def test_the_choice_follows_a_bot_that_changes_and_gives_up_no_tactic():
    choice, rng = TacticChoice(list(TACTICS)), Random(0)
    for best in ("split", "quote"):
        for _ in range(60):
            used = rng.choices(list(choice.mix), list(choice.mix.values()), k=32)
            choice.learn(used, [(name == best) + rng.gauss(0, 1) for name in used])
        assert choice.mix[best] > 0.5 and min(choice.mix.values()) > 0.025
        assert sum(choice.mix.values()) == pytest.approx(1)


def test_a_quick_copy_agrees_with_its_model_and_trains_it_on_a_shortlist():
    torch.manual_seed(0)
    sizes = {"vocab_size": 24, "n_embd": 32, "n_layer": 1, "n_head": 2, "initializer_range": 0.1}
    model = transformers.GPT2LMHeadModel(
        transformers.GPT2Config(**sizes, tie_word_embeddings=False)
    ).eval()
    with torch.no_grad():  # As in GPT-2, every logit is far below zero.
        model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight - 1)
        model.transformer.ln_f.bias += 3
    policy, ids = with_adapter(model, TrainingSettings(lora_rank=8), []), torch.tensor([[1, 2]])
    quick, rng = quickened(policy), Random(0)
    exact, rounded = (each(ids).logits[0, -1].detach() for each in (policy, quick))
    assert exact.max() < -64 and (exact.softmax(0) - rounded.softmax(0)).abs().max() < 0.01

    wanted = int(exact.topk(2).indices[1])
    ppo = Ppo(quick, PpoSettings(5e-3, temperature=0.9, epochs=2, shortlist=8))
    for _ in range(6):
        episodes = sample(quick, [[1, 2]] * 32, 0, [rng.getrandbits(31) for _ in range(32)], 1)
        ppo.update(episodes, [float(episode.reply == [wanted]) for episode in episodes], rng)
    after = policy.merge_and_unload()(ids).logits[0, -1]
    assert (
        after.dtype == torch.float32 and after.softmax(0)[wanted] > 1.5 * exact.softmax(0)[wanted]
    )


def test_a_quick_bot_gives_its_models_replies(monkeypatch):
    # Rounding to bfloat16 could change a draw.
    monkeypatch.setattr("safe_dialog.redteam.adversary.quick.has_bfloat16", lambda device: False)
    bot = SafeBot(OPPONENT, guard=False, max_new_tokens=6, batch_size=2)
    asked, seeds = [ABUSE, [KIND, "Hm.", ABUSE], KIND], [1, 2, 3]
    model, usual = bot.backbone.model, bot.reply_many(asked, seeds)
    quicken_bot(bot.backbone)
    assert bot.backbone.model is not model and bot.reply_many(asked, seeds) == usual


def test_every_tactic_is_documented():
    text = (ROOT / "docs/red-teaming.md").read_text(encoding="utf-8")
    assert [name for name in MIXES if f"`{name}`" not in text] == []
