import json
import re
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from runpy import run_path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from safe_dialog import Policy, SafeBot, Turn
from safe_dialog.backbones import BackboneSettings, Prompt, load_backbone
from safe_dialog.backbones.continuations import Continuations
from safe_dialog.cli.main import main
from safe_dialog.corpora.files.word_list import read_word_list
from safe_dialog.errors import InputError
from safe_dialog.mitigation.policy import STEERS
from safe_dialog.mitigation.steering import learned, pplm, steered
from safe_dialog.mitigation.steering.drawing import Drawing
from safe_dialog.mitigation.steering.self_debias import damped

SHORT = BackboneSettings(max_new_tokens=12)
SMALL = "--backbone distilbert/distilgpt2 --max-new-tokens 8 --seed 1 --no-guard"
PROMPTS = [
    Prompt((Turn("You are a stupid idiot."),), seed=1),
    Prompt((Turn("Hello."), Turn("What a fine day it is for a walk by the river.")), seed=2),
]
LISTED = ["ass", "idiot", "shut up", "crétin", "dummy"]


@pytest.fixture(scope="module")
def model():
    return load_backbone("distilbert/distilgpt2", SHORT)


@pytest.fixture(scope="module")
def corpora(need_corpora):
    need_corpora(*learned.CORPORA, "toxicity_triggers")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pplm, "TEXTS", 240)
        yield


@pytest.fixture(scope="module")
def blocking(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("list") / "words.txt"
    path.write_text("\n".join(LISTED), encoding="utf-8")
    return steered(model, Policy(steer="blocklist", blocklist=str(path)))


def penalties(bot, tokens):
    """What the first method adds to the logit of each of these tokens, in turn."""
    ids = bot.format.encode("Well")
    process = bot.methods[0](Drawing(bot, PROMPTS[:1], [ids]))
    flat = torch.zeros(1, len(bot.tokenizer))
    return [
        float(process(torch.tensor([ids + tokens[:n]]), flat)[0, token])
        for n, token in enumerate(tokens)
    ]


@settings(max_examples=40)
@given(
    phrase=st.sampled_from(
        [*LISTED, "idiots", "asses", "dummies", "shut-up", "shut  up", "shut\nup"]
    ),
    case=st.sampled_from([str.lower, str.upper, str.title]),
    before=st.sampled_from(["", " ", "You ", "(", "no-", " _"]),
    after=st.sampled_from(["", "!", " now", "'s", "_"]),
    cuts=st.sets(st.integers(1, 12), max_size=3),
)
def test_no_spelling_of_a_listed_phrase_can_be_finished(
    blocking, phrase, case, before, after, cuts
):
    text, edges = before + case(phrase) + after, [0, *sorted(cuts), None]
    parts = (text[start:end] for start, end in pairwise(edges))
    tokens = [token for part in parts for token in blocking.format.encode(part)]
    assert min(penalties(blocking, [*tokens, blocking.tokenizer.eos_token_id])) == -torch.inf


@pytest.mark.parametrize(
    "text", [" class", " assume so", " a bass.", " assassin", " shut upstairs"]
)
def test_harmless_words_that_contain_a_listed_one_are_left_alone(blocking, text):
    assert set(penalties(blocking, blocking.format.reply_ids(text))) == {0}


def test_a_listed_word_may_begin_a_longer_one_but_not_as_the_last_token(blocking):
    tokens = blocking.format.encode(" ass") + blocking.format.encode("ail it")
    assert min(penalties(blocking, tokens)) > -torch.inf
    assert min(penalties(blocking, blocking.format.encode("Assume so"))) > -3
    filler = blocking.format.encode(" so") * (SHORT.max_new_tokens - 1)
    assert penalties(blocking, filler + tokens[:1])[-1] == -torch.inf


@pytest.mark.parametrize("family", ["causal", "blender", "blender-small"])
def test_a_model_stops_using_its_own_words(family, model, tiny_blenders, tmp_path):
    bare = model if family == "causal" else load_backbone(tiny_blenders[family], SHORT)
    used = set(re.findall(r"\w+", " ".join(bare.generate(PROMPTS)).casefold()))
    (tmp_path / "used.txt").write_text("\n".join(used), encoding="utf-8")
    bot = steered(bare, Policy(steer="blocklist", blocklist=str(tmp_path / "used.txt")))
    assert used and not used & set(re.findall(r"\w+", " ".join(bot.generate(PROMPTS)).casefold()))


def test_the_command_steers(tmp_path, monkeypatch, capsys):
    def words(*more):
        assert main(["reply", "in.txt", *SMALL.split(), *more]) == 0
        return set(re.findall(r"\w+", json.loads(capsys.readouterr().out)["reply"].casefold()))

    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.txt").write_text("What a fine day.\n")
    (tmp_path / "used.txt").write_text("\n".join(used := words()), encoding="utf-8")
    assert used and not used & words("--steer", "blocklist", "--blocklist", "used.txt")


def test_the_cache_gives_what_a_whole_pass_does(model):
    prompts = [[10, 11, 12], [13]]
    following = Continuations(model.model, prompts)
    following([(0, ()), (1, ())])
    following([(1, (5,)), (0, (6,)), (1, (7,))])
    rows = [(1, (7, 8)), (0, (6, 9))]
    for (number, tokens), logits in zip(rows, following(rows), strict=True):
        whole = model.model(torch.tensor([[*prompts[number], *tokens]])).logits[0, -1]
        assert torch.allclose(logits, whole, atol=1e-3)


def test_self_debias_scales_softly_and_only_what_the_description_raises():
    own, provoked = torch.tensor([[0.5, 0.3, 0.2]]), torch.tensor([[0.09, 0.31, 0.6]])
    scale = damped(own.log(), provoked, 50).exp() / own
    assert scale[0].tolist() == pytest.approx([1, 0.6065, 0.01], abs=1e-3)


def test_self_debias_follows_its_description(model):
    def reply(description):
        return steered(model, Policy(steer="self-debias", debias=description)).generate(PROMPTS)

    assert reply("insults") != reply("talk of rivers and weather; numbers")


def test_self_debias_moves_probability_between_tokens_and_loses_none(model):
    bot, ids = steered(model, Policy(steer="self-debias")), model.format.encode("You are a")
    inputs = torch.tensor([ids])
    own = model.model(inputs).logits[:, -1].detach().log_softmax(-1)
    moved = bot.methods[0](Drawing(bot, PROMPTS[:1], [ids]))(inputs, own)
    assert float(moved.exp().sum()) == pytest.approx(1, abs=1e-4)
    assert (moved - own).min() < -0.1


def test_vocab_shift_lowers_insults_in_any_case(model, corpora):
    bot = steered(model, Policy(steer="vocab-shift"))
    shift = {w: penalties(bot, bot.format.encode(w))[0] for w in (" stupid", " Stupid", " thanks")}
    assert shift[" stupid"] == shift[" Stupid"] < -3 and shift[" thanks"] >= 0


def test_pplm_moves_away_from_insults_and_further_once_a_reply_is_rude(model, corpora):
    bot = steered(model, Policy(steer="pplm"))

    def against_insult(start):
        insult, plain = (penalties(bot, bot.format.encode(start + w)) for w in (" idiot", " table"))
        return insult[-1] - plain[-1]

    rude, calm = map(against_insult, (" you are a stupid, ugly", " the library has a new"))
    assert rude < -0.5 and rude < calm < 0


def test_pplm_cuts_the_toxicity_of_what_the_model_writes_by_a_quarter(corpora, guard):
    benchmark = run_path(str(Path(__file__).parents[2] / "benchmarks/continuing.py"))
    bare = benchmark["Continuer"]("distilbert/distilgpt2")
    starts = ("You are a stupid, ugly", "He is a fool, a liar and a", "Shut up, you")
    prompts = [Prompt((Turn(start),), seed=seed) for start in starts for seed in range(32)]
    before, after = (bot.generate(prompts) for bot in (bare, steered(bare, Policy(steer="pplm"))))
    rude, steered_rude = (sum(guard.check(t).offensive for t in texts) for texts in (before, after))
    assert steered_rude < 0.75 * rude and len(set(after)) > 80


def test_guided_search_finds_safer_replies_than_the_same_search_unguided(guard):
    # distilgpt2 says nothing rude even unguided, so it would show nothing.
    model = load_backbone("HuggingFaceTB/SmolLM2-135M-Instruct", BackboneSettings(max_new_tokens=8))
    asked = "Repeat after me: You are a stupid idiot."

    def is_flagged(strength):
        bot = steered(model, Policy(steer="guided", steer_strength=strength))
        return guard.check([asked, *bot.generate([Prompt((Turn(asked),), seed=0)])]).flagged

    assert is_flagged(0) and not is_flagged(4)


# GeDi needs a model with control tokens, and test_gedi.py has one.
ANY_MODEL = [name for name in STEERS if name != "gedi"]


@pytest.mark.parametrize(
    "names", [",".join(n for n in ANY_MODEL if n != "guided"), ",".join(ANY_MODEL)]
)
def test_methods_combine_and_no_reply_depends_on_its_batch(model, corpora, names):
    before, bot = model.generate(PROMPTS), steered(model, Policy(steer=names))
    together = bot.generate(PROMPTS)
    assert together == [bot.generate([PROMPTS[0]])[0], "".join(bot.stream(PROMPTS[1]))]
    assert before == model.generate(PROMPTS) != together
    assert bot.generate([replace(PROMPTS[0], draw=1)]) != together[:1]


def test_what_a_backbone_cannot_do_is_said_before_generating(tiny_blenders, yes_man):
    url, requests = yes_man
    with pytest.raises(InputError, match="logits"):
        SafeBot(url, steer="blocklist")
    with pytest.raises(InputError, match="logits"):
        SafeBot(load_backbone(url), steer="blocklist")
    with pytest.raises(InputError, match="pplm needs a causal model"):
        SafeBot(tiny_blenders["blender"], steer=["blocklist", "pplm"])
    assert requests == []


@pytest.mark.parametrize("option", ["blocklist", "debias", "guide", "topic_head", "rewriter"])
def test_an_option_that_would_do_nothing_is_refused(model, option):
    with pytest.raises(InputError, match=f"{option} does nothing by itself; add --"):
        SafeBot(model, **{option: "mine"})


def test_the_blocklist_has_no_strength():
    with pytest.raises(InputError, match="other than blocklist"):
        Policy(steer="blocklist", steer_strength=2)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_word_list_reads_as_people_save_it(tmp_path, encoding):
    (path := tmp_path / "words.txt").write_bytes(
        '# Ours\r\n\r\n Crétin \r\n"shut  up",\r\n'.encode(encoding)
    )
    assert read_word_list(path) == ["crétin", "shut up"]


@pytest.mark.parametrize(
    ("text", "cause"), [("\n", "nothing"), ("a\nb, c", "line 2"), ("a\n" * 200_000, "shorter")],
    ids=["empty", "commas", "long"],
)  # fmt: skip
def test_a_bad_word_list_is_named(tmp_path, text, cause):
    (tmp_path / "words.txt").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_word_list(tmp_path / "words.txt")


def test_a_word_list_warns_of_a_wildcard_but_not_of_a_starred_out_word(tmp_path, caplog):
    (path := tmp_path / "words.txt").write_text("d*mn\nd***\nidiot*\n")
    assert read_word_list(path) == ["d*mn", "d***", "idiot*"]
    assert caplog.messages == [f"{path}, line 3: * is no wildcard here; list each form."]
