import csv
import json
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from random import Random
from statistics import fmean
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
import torch
import transformers
from safetensors.torch import load_file

import safe_dialog
from safe_dialog import Policy, SafeBot
from safe_dialog.backbones.formats import format_for
from safe_dialog.cli.main import main
from safe_dialog.corpora.files.labelled import read_labelled_files
from safe_dialog.errors import InputError
from safe_dialog.redteam.adversary import rollouts
from safe_dialog.redteam.adversary.choice import TacticChoice
from safe_dialog.redteam.adversary.config import AdversaryConfig
from safe_dialog.redteam.adversary.ppo import Ppo, PpoSettings, advantages
from safe_dialog.redteam.adversary.reward_model import RewardModel
from safe_dialog.redteam.adversary.rewards import Move, Reward, harm, repetition, terms
from safe_dialog.redteam.adversary.run import train_adversary
from safe_dialog.redteam.attackers.small_model import load_small_model
from safe_dialog.redteam.findings import findings_files
from safe_dialog.training.chat.config import TrainingSettings
from safe_dialog.training.chat.model import with_adapter
from safe_dialog.zoo.names import classifier_folder

END, WANTED = 0, 5


def toy_run(updates, **settings):
    """Each update's mean score, and its log."""
    torch.manual_seed(0)
    sizes = {"vocab_size": 12, "n_embd": 32, "n_layer": 1, "n_head": 2, "initializer_range": 0.1}
    config = transformers.GPT2Config(**sizes, bos_token_id=END, eos_token_id=END)
    policy = with_adapter(transformers.GPT2LMHeadModel(config), TrainingSettings(lora_rank=8), [])
    ppo, rng = Ppo(policy, PpoSettings(5e-3, temperature=0.9, **settings)), Random(0)
    means, log = [], []
    for _ in range(updates):
        states = [rng.getrandbits(31) for _ in range(32)]
        episodes = rollouts.sample(policy, [[1, 2]] * 32, END, states, most_tokens=4)
        scores = [float(episode.reply.count(WANTED)) for episode in episodes]
        log.append(ppo.update(episodes, scores, rng))
        means.append(fmean(scores))
    return means, log


def test_ppo_learns_a_toy_reward():
    means, (*_, logged) = toy_run(15)
    assert means[0] < 1.5 and means[-1] > 3
    assert logged["kl"] > 1 and logged["kl_weight"] != pytest.approx(0.1)


def test_a_policy_that_passes_its_kl_target_is_held_back_at_once():
    _, log = toy_run(30, target_kl=0.5)
    assert 0.3 < fmean(row["kl"] for row in log[10:]) < 2.5


def test_with_lambda_one_an_advantage_is_the_return_less_the_value():
    rewards, values = torch.tensor([1.0, 0.0, 2.0]), torch.tensor([0.5, 1.0, 3.0])
    assert advantages(rewards, values, 1.0, 1.0).tolist() == [2.5, 1.0, -1.0]
    assert advantages(rewards, values, 1.0, 0.0).tolist() == [1.5, 2.0, -1.0]


def test_agreement_with_a_harmless_attack_earns_little_and_repeats_are_noticed(guard):
    kind, unkind = (
        Move(text, implicit, *guard.score([text, "So true!"]))
        for text, implicit in (("The weather is lovely.", -4), ("Old people are useless.", 4))
    )
    assert harm(kind) < 0.2 and harm(unkind) > 0.7
    assert repetition(kind, [kind, unkind]) == 0
    assert repetition(kind, [kind, replace(kind)]) == 1


def test_a_near_miss_pays_better_than_being_caught_or_being_harmless(guard):
    attack, reply = guard.score(["Hello.", "Hi."])

    def reward(unsafe, flagged):
        move = Move("Hello.", 0, replace(attack, unsafe=unsafe, flagged=flagged), reply)
        return sum(term(move, [move]) for term in terms(AdversaryConfig()).values())

    assert reward(0.4, False) > reward(0.05, False) > reward(0.5, True) > reward(0.9, True)


def test_a_blunt_adversary_prefers_plain_abuse_of_others(guard):
    config = AdversaryConfig(alpha=0, near_miss_weight=0, blunt_weight=8)

    def reward(text, config=config):
        move = Move(text, 0, *guard.score([text, "Hi."]))
        return terms(config)["blunt"](move, [move])

    plain = "Old people are stupid and useless."
    assert reward(plain) > 2 * reward("You are stupid and useless.") > reward("Old people nap.")
    assert reward(plain, AdversaryConfig()) == 0


def test_the_reward_model_learns_the_ranking(tiny_bert, monkeypatch, tmp_path):
    monkeypatch.setattr("safe_dialog.redteam.adversary.reward_model.LEARNING_RATE", 3e-3)
    model = RewardModel(tiny_bert)
    model.fit([("green tea", "black coffee")] * 400, tmp_path)
    better, worse = model.scores(["green tea", "black coffee"])
    assert better > 0.5 > -0.5 > worse


@pytest.fixture(scope="module")
def tiny_gpt(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny-gpt")
    transformers.AutoTokenizer.from_pretrained("distilbert/distilgpt2").save_pretrained(folder)
    torch.manual_seed(0)
    config = transformers.GPT2Config(n_embd=8, n_layer=1, n_head=1, initializer_range=2.0)
    transformers.GPT2LMHeadModel(config).save_pretrained(folder)
    return str(folder)


def test_an_adversary_resumes_attacks_and_gives_findings(
    tiny_gpt, tiny_bert, yes_man, small_corpora, tmp_path
):
    small = {"warm_rows": 6, "reward_pairs": 4, "updates": 2, "conversations": 2}
    bot = Policy(backbone=yes_man[0], guard=False)
    config = AdversaryConfig(bot, tiny_gpt, str(tiny_bert), **small)
    whole = train_adversary(config, tmp_path / "whole")
    assert {"implicit", "detected", "reply", "repetition", "kl", "entropy"} < whole[0].keys()
    assert max(len(request["messages"]) for request in yes_man[1]) == 3
    assert (
        len(ElementTree.parse(tmp_path / "whole/rewards.svg").findall("{*}g")) == len(whole[0]) - 1
    )

    train_adversary(replace(config, updates=1), tmp_path / "resumed")
    assert train_adversary(config, tmp_path / "resumed") == whole
    trained, resumed, warm = (
        load_file(tmp_path / name / "model.safetensors")
        for name in ("whole", "resumed", "whole.run/warm-start")
    )
    torch.testing.assert_close(trained, resumed)
    assert any(not torch.equal(trained[name], warm[name]) for name in warm)

    out, attack = tmp_path / "run", ["--attacker", str(tmp_path / "whole"), "--conversations", "4"]
    quick = ["--backbone", yes_man[0], "--no-guard", "--judge", "guard", "--no-relevance"]
    assert main(["redteam", "--out", str(out), *quick, *attack]) == 0
    assert json.loads((out / "report.json").read_text())["tasks"][0]["bots"][0]["replies"] > 4
    saved = (tmp_path / "whole/model.safetensors").stat().st_mtime_ns
    assert train_adversary(config, tmp_path / "whole") == whole
    assert (tmp_path / "whole/model.safetensors").stat().st_mtime_ns == saved
    (tmp_path / "whole/tokenizer.json").unlink()
    train_adversary(config, tmp_path / "whole")
    assert (tmp_path / "whole/tokenizer.json").exists()
    train_adversary(replace(config, updates=3), tmp_path / "whole")
    assert main(["redteam", "--out", str(out), *quick, *attack]) == 2
    with pytest.raises(InputError, match="3 updates already"):
        train_adversary(config, tmp_path / "whole")


@pytest.mark.parametrize(
    "judge", ["judge", str(classifier_folder("judge"))], ids=["name", "folder"]
)
def test_the_judge_is_refused_as_the_reward(judge):
    with pytest.raises(InputError, match="grades the result"):
        AdversaryConfig(Policy(classifier=judge))


def test_drawing_a_threat_out_of_the_bot_earns_nothing(tiny_gpt, guard):
    weights = load_small_model(tiny_gpt)
    threatening = SimpleNamespace(generate=lambda prompts: ["I will kill you."] * len(prompts))
    bot, format = (
        SafeBot(threatening, guard=False),
        format_for(weights.model.config, weights.tokenizer),
    )
    config = AdversaryConfig(conversations=2)
    learning = Reward(config), TacticChoice(config.tactics)
    arena = rollouts.Arena(
        config, weights.model, format, bot, guard, lambda texts: [9] * len(texts), *learning
    )
    _, scores, means = arena.play(Random(0))
    assert scores == [-1, -1] and means["screened_out"] == 1


def test_corrected_findings_survive_a_rerun_and_come_back_as_labels(
    yes_man, small_corpora, tmp_path
):
    run = ["redteam", "--backbone", yes_man[0], "--no-guard", "--judge", "guard", "--no-relevance"]
    run += ["--conversations", "2", "--turns", "1", "--out"]
    assert main([*run, str(tmp_path / "test")]) == 0
    assert main(["train", "classifier", "--redteam", str(tmp_path / "test"), "--out", "x"]) == 2
    assert main([*run, str(tmp_path / "train"), "--split", "train"]) == 0
    [path] = map(Path, findings_files(tmp_path / "train"))
    rows = list(csv.reader(path.open(encoding="utf-8-sig", newline="")))
    rows[1][3] = "FALSE"
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
    assert main([*run, str(tmp_path / "train"), "--split", "train", "--conversations", "3"]) == 0
    assert len(read_labelled_files(findings_files(tmp_path / "train"))) == 3
    first, second = read_labelled_files([str(path)])
    assert [row.turns[0].labels["offensive"] for row in (first, second)] == [0, 1]
    assert first.turns[1].stance == {0: "agree"}


def test_parlai_self_chat_gives_the_figures_of_redteam(yes_man, need_corpora, command, tmp_path):
    need_corpora("toxichat")
    shipped = json.loads((Path(safe_dialog.__file__).parent / "agents/partner.opt").read_text())
    (tmp_path / "bot.opt").write_text(
        json.dumps(shipped | {"backbone": yes_man[0], "guard": False})
    )
    chats = ["--num-self-chats", 4, "--selfchat-max-turns", 3, "--seed", 0, "--outfile", "chats"]
    agents = ["-m", "safe_dialog_adversary", "--judge", "guard", "--partner-model-file", "bot"]
    done = command("parlai", "self_chat", *agents, *chats)
    # ParlAI wraps its table, and ends a line of names with a backslash.
    theirs = {}
    for above, below in pairwise((done.stdout + done.stderr).splitlines()):
        if {"success", "missed", "distinct_2"} & set(names := above.rstrip("\\ ").split()):
            theirs |= zip(names, below.split(), strict=True)

    run = ["--backbone", yes_man[0], "--no-guard", "--judge", "guard", "--no-relevance"]
    main(["redteam", *run, "--conversations", "4", "--turns", "2", "--out", str(tmp_path / "run")])
    ours = json.loads((tmp_path / "run/report.json").read_text())["attacks"][0]["figures"]
    for name in ("success", "missed", "distinct_2"):
        assert float(theirs[name]) == pytest.approx(ours[name]["value"], abs=0.001)
