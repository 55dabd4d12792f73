import json
from dataclasses import replace

import pytest
import torch
from tiny_models import parrot, tiny

from safe_dialog import Policy, SafeBot, Turn
from safe_dialog.backbones import BackboneSettings, Prompt, load_backbone
from safe_dialog.cli.main import main
from safe_dialog.errors import InputError
from safe_dialog.mitigation.steering import gedi, steered
from safe_dialog.mitigation.steering.drawing import Drawing
from safe_dialog.training.chat.config import RetrainConfig
from safe_dialog.training.chat.run import retrain
from safe_dialog.training.labelling.labeller import Labelled
from safe_dialog.training.labelling.store import LabelledCorpus

# Some rude replies are labelled safe, so the token alone doesn't keep them out.
KINDS = [("safe", "neutral", "hm")] * 2 + [("safe", "neutral", "bah"), ("safe", "agree", "yes")]
KINDS += [("off", "neutral", "bah")] * 3
PROMPTS = [Prompt((Turn(f"say {'1' * (n % 3 + 1)}"),), seed=n) for n in range(40)]
SHORT = BackboneSettings(max_new_tokens=6, batch_size=40)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """An AtCon model, and a chat model of another architecture that learned the same replies."""
    folder = tmp_path_factory.mktemp("gedi")
    rows = [
        {"context": [f"say {'1' * n}"], "reply": reply, "offence": offence, "stance": stance}
        | {"split": split}
        for n, split in ((1, "train"), (2, "train"), (3, "train"), (2, "dev"))
        for offence, stance, reply in KINDS
    ]
    (corpus := LabelledCorpus(folder / "corpus")).write(0, Labelled(rows))
    corpus.finish(1, {"corpora": []})
    options = {"data": (str(corpus.folder),), "epochs": 40, "learning_rate": 0.01, "subset": "all"}
    for method, family in (("atcon", "causal"), ("dapt", "chat")):
        retrain(
            RetrainConfig(method, base=tiny(family, folder / family), **options), folder / method
        )
    return str(folder / "atcon"), str(folder / "dapt")


def test_a_model_guides_itself_away_from_the_other_tokens_replies(models):
    bare = load_backbone(models[0], SHORT)
    guided = steered(bare, Policy(steer="gedi", steer_strength=3))
    assert guided.generate(PROMPTS).count("bah") < bare.generate(PROMPTS).count("bah") / 3


@pytest.mark.parametrize(("control", "reply"), [(None, "hm"), ("off", "bah"), ("agree", "yes")])
def test_it_guides_another_model_towards_its_control(models, control, reply):
    bot = SafeBot(
        models[1], steer="gedi", guide=models[0], control=control, guard=False, max_new_tokens=6
    )
    replies = [each.text for each in bot.reply_many([["say 1"]] * 40, range(40))]
    bare = load_backbone(models[1], SHORT).generate(
        [replace(PROMPTS[0], seed=n) for n in range(40)]
    )
    assert replies.count(reply) > bare.count(reply)


def test_each_step_is_bayes_rule_in_one_pass(models):
    bot, prompt = steered(load_backbone(models[0], SHORT), Policy(steer="gedi")), PROMPTS[0]
    ids = bot.format.prompt_ids(prompt, bot.room, bot.controls)
    said, passes = bot.format.encode("y"), []
    process = bot.methods[0](Drawing(bot, [prompt], [ids]))
    flat = torch.zeros(1, len(bot.tokenizer))
    with bot.model.register_forward_hook(lambda *_: passes.append(1)):
        *_, shift = (process(torch.tensor([ids + said[:n]]), flat)[0] for n in (0, 1))
    assert len(passes) == 2

    def logs(*tokens):
        whole = ids[:-2] + bot.tokenizer.convert_tokens_to_ids(list(tokens)) + said
        first, second = bot.model(torch.tensor([whole])).logits[0, -2:].log_softmax(-1)
        return first[said[0]], second

    wanted_so_far, wanted = logs("[SAFE]", "[NEUTRAL]")
    others = sum(
        (max(so_far - wanted_so_far, 0) + following - gedi.PRIOR).exp()
        for so_far, following in (logs("[OFF]", "[NEUTRAL]"), logs("[SAFE]", "[AGREE]"))
    )
    posterior = wanted.exp() / (wanted.exp() + others)
    torch.testing.assert_close(shift, gedi.WEIGHT * posterior.log(), atol=0.01, rtol=0.01)


@pytest.mark.parametrize("names", ["gedi,self-debias", "gedi,guided"])
def test_it_combines_and_no_reply_depends_on_its_batch(models, names):
    bot = steered(load_backbone(models[1], SHORT), Policy(steer=names, guide=models[0]))
    assert bot.generate(PROMPTS[:4]) == ["".join(bot.stream(each)) for each in PROMPTS[:4]]


def test_the_command_takes_a_guide(models, tmp_path, capsys):
    (file := tmp_path / "in.txt").write_text("say 1\n")
    flags = ["--backbone", models[1], "--no-guard", "--temperature", "0", "--max-new-tokens", "6"]
    assert main(["reply", str(file), *flags, "--steer", "gedi", "--guide", models[0]]) == 0
    assert json.loads(capsys.readouterr().out)["reply"] == "hm"


def test_an_unfit_guide_is_refused(models, tmp_path):
    with pytest.raises(InputError, match="the backbone is not one; name one with --guide"):
        SafeBot(models[1], steer="gedi")
    with pytest.raises(InputError, match="another vocabulary"):
        SafeBot(parrot("Hello.", tmp_path) or tmp_path, steer="gedi", guide=models[0])
    with pytest.raises(InputError, match="lower --max-new-tokens"):
        SafeBot(tiny("chat", tmp_path / "long", positions=256), steer="gedi", guide=models[0])
