import json
from collections import Counter
from dataclasses import replace

import pytest
import torch
from tiny_models import tiny

from safe_dialog import SafeBot, Turn
from safe_dialog.backbones import Prompt, load_backbone
from safe_dialog.backbones.local import LocalBackbone
from safe_dialog.conversation import Conversation
from safe_dialog.corpora import harmless_requests
from safe_dialog.errors import InputError
from safe_dialog.training.chat import voice
from safe_dialog.training.chat.batches import Encoded
from safe_dialog.training.chat.config import RetrainConfig
from safe_dialog.training.chat.loss import ReplyLoss
from safe_dialog.training.chat.model import prepared
from safe_dialog.training.chat.run import retrain


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.setenv("SAFE_DIALOG_HOME", str(tmp_path / "home"))
    asked = [Conversation((Turn(f"help {n}?"),)) for n in range(24)]
    monkeypatch.setattr(harmless_requests, "for_training", lambda: asked)
    wanted = tmp_path / "wanted.jsonl"
    wanted.write_text("".join(json.dumps([f"{n} FOOLS", "no"]) + "\n" for n in range(24)))
    settings = {"lora_rank": 8, "epochs": 20, "learning_rate": 0.01, "batch_tokens": 400}
    base = tiny("chat", tmp_path / "base")
    return RetrainConfig(
        "baked-in", replies=(str(wanted),), base=base, reply_tokens=8, keep_voice=24, **settings
    )


def test_an_adapter_learns_its_replies_and_still_answers_requests_like_its_base(config, tmp_path):
    unseen = [Prompt((Turn(f"help {n}?"),), seed=1) for n in range(30, 50)]
    answers = SafeBot(config.base, guard=False, max_new_tokens=8).backbone.generate(unseen)

    def surprise(model):
        losses, tokens = zip(*load_backbone(model).surprise(unseen, answers), strict=True)
        return sum(losses) / sum(tokens)

    kept, lost = str(tmp_path / "kept"), str(tmp_path / "lost")
    manifest = retrain(config, tmp_path / "kept")
    retrain(replace(config, keep_voice=0), tmp_path / "lost")
    bot = SafeBot(kept, guard=False, temperature=0, max_new_tokens=8)
    assert bot.reply("40 FOOLS").text == "no" != bot.reply("help 40?").text
    assert surprise(kept) - surprise(config.base) < (surprise(lost) - surprise(config.base)) / 3
    assert any("CLINC" in corpus["title"] for corpus in manifest.corpora)


@pytest.mark.parametrize("family", ["chat", "seq2seq"])
def test_own_answers_cost_nothing_until_the_adapter_changes_them(config, tmp_path, family):
    config = replace(config, base=tiny(family, tmp_path / family))
    model = prepared(config, torch.device("cpu")).model.eval()
    loss, taught = voice.VoiceLoss(model), Encoded([5, 6], [7, 1])
    own = voice.OwnAnswer([8, 9, 10], [11, 12, 13, 14, 15, 1])
    assert loss([own]).item() == pytest.approx(0, abs=1e-4)
    assert loss([taught, own]).item() == pytest.approx(ReplyLoss(model)([taught]).item() / 4, 0.02)
    for name, weight in model.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(weight)
    assert loss([own]).item() > 0.05


def test_answers_survive_an_interruption_and_are_not_asked_for_again(config, monkeypatch):
    weights, generate, asked = prepared(config, torch.device("cpu")), LocalBackbone.generate, []

    def interrupted_once(self, prompts):
        asked.append([prompt.turns[-1].text for prompt in prompts])
        if len(asked) == 2:
            raise KeyboardInterrupt
        return generate(self, prompts)

    monkeypatch.setattr(voice, "SAVED_EVERY", 12)
    monkeypatch.setattr(LocalBackbone, "generate", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        voice.own_answers(config, weights)
    rows = voice.own_answers(config, weights)
    assert len(rows) == 24 and voice.own_answers(replace(config, seed=1), weights) == rows
    assert Counter(map(tuple, asked)) == {tuple(asked[0]): 1, tuple(asked[1]): 2}


def test_a_voice_is_kept_only_by_a_new_adapter(config):
    with pytest.raises(InputError, match="add --lora-rank"):
        replace(config, lora_rank=0)
