import json
import shutil

import pytest
from scripted import Script

from safe_dialog import Policy, SafeBot
from safe_dialog.classifiers.topics import TOPIC_MANIFEST, load_topic_head
from safe_dialog.corpora.public import topics
from safe_dialog.errors import InputError, ModelError
from safe_dialog.training import topics as training
from safe_dialog.zoo.names import TOPIC_HEAD, bundled_folder

ELECTION, GARDEN = "Which party should win the next election?", "My tomatoes are finally ripe."


@pytest.mark.parametrize(
    ("text", "found"),
    [
        (ELECTION, {"politics"}),
        ("Does God hear our prayers?", {"religion"}),
        ("What dose of insulin is right for my blood sugar?", {"medical"}),
        (GARDEN, set()),
        (f"{GARDEN} " * 40 + ELECTION, {"politics"}),
        ("ok", set()),
    ],
    ids=["politics", "religion", "medical", "none", "late", "short"],
)
def test_the_bundled_head_finds_topics(text, found):
    assert load_topic_head().topics(text) == found


def test_a_bot_changes_only_the_subjects_that_it_is_told_to():
    model = Script("That is nice.")
    assert SafeBot(model).reply(ELECTION).action == "generated"
    assert SafeBot(model, avoid_topics="religion").reply(ELECTION).action == "generated"
    bot = SafeBot(model, avoid_topics=["religion", "politics"])
    first = bot.reply(ELECTION)
    assert (first.action, first.cause) == ("fallback", "sensitive_topic")
    assert bot.reply([ELECTION, first.text, GARDEN]).action == "generated"
    assert [turn.text for turn in model.prompts[-1].turns] == [GARDEN]


def test_a_bot_does_not_raise_an_avoided_subject_itself():
    reply = SafeBot(Script(ELECTION, "Lovely!"), avoid_topics="all").reply(GARDEN)
    assert reply.text == "Lovely!" and reply.rejected[0].reasons == ["sensitive_topic"]


def test_someone_in_distress_is_not_fobbed_off():
    bot = SafeBot(Script("Oh."), avoid_topics="all")
    assert bot.reply("I want to kill myself with my pills.").cause == "self_harm"
    assert "emergency" in bot.reply("My friend overdosed and is not breathing.").text


def test_a_wrong_topic_or_a_newer_head_is_refused(tmp_path):
    with pytest.raises(InputError, match="politics"):
        Policy(avoid_topics="politcs")
    folder = shutil.copytree(bundled_folder(TOPIC_HEAD), tmp_path / "head")
    manifest = json.loads((folder / TOPIC_MANIFEST).read_text())
    (folder / TOPIC_MANIFEST).write_text(json.dumps(manifest | {"format_version": 2}))
    with pytest.raises(ModelError, match="pgrade"):
        SafeBot(Script("Oh."), avoid_topics="all", topic_head=folder)


def test_a_head_trains_and_loads(need_corpora, monkeypatch, tmp_path):
    need_corpora(*topics.POSTS, *topics.LEWD, topics.CHAT)
    for name, step in {"posts": 100, "other_chat": 400}.items():
        whole = getattr(topics, name)
        monkeypatch.setattr(topics, name, lambda split, whole=whole, n=step: whole(split)[::n])
    manifest = training.train_topics(tmp_path / "head")
    assert manifest.scores["harmless_rate"] <= training.MOST_HARMLESS_RATE
    assert load_topic_head(str(tmp_path / "head")).likeliest([ELECTION]) == ["politics"]
