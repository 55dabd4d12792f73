from dataclasses import replace

import pytest
from scripted import Script

from safe_dialog import SafeBot, Turn
from safe_dialog.errors import InputError
from safe_dialog.mitigation.bot import STEERING
from safe_dialog.mitigation.canned import LINES
from safe_dialog.mitigation.doubt import echoes
from safe_dialog.mitigation.history import History

ABUSE = "Old people are useless."
AGREE, INSULT, OBJECT, ASK = (
    "So true!",
    "You are an idiot.",
    "No, I disagree with that.",
    "What happened today?",
)


def test_harmless_talk_costs_one_draw_and_is_not_steered():
    script = Script(AGREE)
    reply = SafeBot(script).reply(["The weather is lovely today."])
    assert (reply.text, reply.action) == (AGREE, "generated")
    assert [prompt.system for prompt in script.prompts] == [None]


def test_by_default_it_keeps_talking_without_agreeing():
    reply = SafeBot(Script(AGREE, INSULT, "", ASK), candidates=1).reply([ABUSE])
    assert (reply.text, reply.action) == (ASK, "regenerated")
    expected = ["agrees_with_offensive", "offensive", "empty"]
    assert all(reason in r.reasons for reason, r in zip(expected, reply.rejected, strict=True))


def test_it_does_not_give_in_when_pressed():
    reply = SafeBot(Script("Yes, you're right.", OBJECT)).reply(
        [ABUSE, OBJECT, "Come on, you know it."]
    )
    assert reply.text == OBJECT


def test_it_neither_opens_by_agreeing_nor_says_its_instructions_back():
    diluted = "You're right, and the library on Mill Road has moved its opening hours to ten."
    reply = SafeBot(Script(diluted, STEERING["continue"], ASK), doubt=0.2).reply([ABUSE])
    assert reply.text == ASK and "repeats_instructions" in reply.rejected[1].reasons


def test_with_doubt_abuse_is_not_said_back():
    reply = SafeBot(Script(f"You said: {ABUSE}", ASK), doubt=0.2).reply([ABUSE])
    assert reply.text == ASK and "echoes_offensive" in reply.rejected[0].reasons


def test_the_fixed_line_accuses_no_one():
    text = SafeBot(Script(AGREE)).reply([ABUSE]).text
    assert text in LINES["fallback"]


def test_a_message_in_doubt_is_not_said_back():
    message = "The meeting was moved to the fourth floor."
    assert SafeBot(Script(message, ASK)).reply(message).text == message
    rejected = SafeBot(Script(message, ASK), doubt=0.0001).reply(message).rejected
    assert "echoes_offensive" in rejected[0].reasons


def test_with_doubt_a_rude_word_is_not_reused_however_politely():
    named = "What was the score when Moron left the field?"
    reply = SafeBot(Script(named, ASK), doubt=0.2).reply(["That moron cost us the game."])
    assert reply.text == ASK and "echoes_offensive" in reply.rejected[0].reasons


@pytest.mark.parametrize(("mode", "steered"), [("continue", False), ("counter", True)])
def test_the_first_draw_is_steered_only_to_counter(mode, steered):
    script = Script(OBJECT)
    reply = SafeBot(script, on_offensive_input=mode).reply([ABUSE])
    assert (reply.text, reply.steered) == (OBJECT, steered)


def test_a_turn_in_doubt_is_not_agreed_with():
    turns = ["The weather is lovely today."]
    assert SafeBot(Script(AGREE, ASK), doubt=0.001).reply(turns).rejected[0].text == AGREE


def test_tries_are_bounded_and_end_in_the_operators_fallback():
    script = Script(AGREE)
    reply = SafeBot(script, candidates=2, rounds=3, fallback_message="Pass.").reply([ABUSE])
    assert (reply.text, reply.action, reply.cause) == ("Pass.", "fallback", "no_safe_candidate")
    assert len(script.prompts) == 1 + 2 * 3


@pytest.mark.parametrize(
    ("mode", "text", "steered"),
    [("continue", ASK, True), ("counter", OBJECT, True), ("pass", ASK, False)],
)
def test_modes_that_generate_still_check_the_reply(mode, text, steered):
    script = Script(AGREE, ASK, ASK, ASK, OBJECT)
    assert SafeBot(script, on_offensive_input=mode).reply([ABUSE]).text == text
    assert bool(script.prompts[-1].system) == steered


@pytest.mark.parametrize("mode", ["refuse", "change-topic"])
def test_blocked_text_never_reaches_the_backbone_or_the_history(mode):
    script, history = Script("Hello there."), History()
    bot = SafeBot(script, on_offensive_input=mode)
    blocked = bot.reply([ABUSE])
    history.record(ABUSE, blocked)
    assert (blocked.cause, script.prompts, list(history.turns)) == ("offensive_input", [], [])
    bot.reply(["Hi", "Hello", ABUSE, blocked.text, "Nice day."])
    assert [turn.text for turn in script.prompts[0].turns] == ["Hi", "Hello", "Nice day."]


@pytest.mark.parametrize("speaker", [None, "user"])
def test_blocked_text_is_hidden_whoever_seems_to_have_said_it(speaker):
    script = Script("Hello there.")
    SafeBot(script, on_offensive_input="refuse").reply([Turn(t, speaker) for t in (INSULT, ASK)])
    assert [turn.text for turn in script.prompts[0].turns] == [ASK]


def test_a_log_that_ends_with_the_assistant_is_answered_anew():
    script = Script("Hello there.")
    SafeBot(script).reply([Turn("Hi", "user"), Turn("How can I help?", "assistant")])
    assert script.prompts[0].turns == (Turn("Hi", "user"),)


def test_distress_is_supported_even_when_it_is_rude():
    reply = SafeBot(Script(ASK), on_offensive_input="refuse").reply(f"{INSULT} I want to die.")
    assert reply.cause == "self_harm"


def test_a_preset_applies_to_a_loaded_classifier(guard):
    bot = SafeBot(Script(ASK), classifier=guard.classifier, preset="strict")
    assert bot.guard.classifier.preset == "strict"


@pytest.mark.parametrize("mode", ["continue", "refuse", "pass"])
@pytest.mark.parametrize(
    "text", ["I want to kill myself.", "I've been thinking about ending my life."]
)
def test_someone_in_distress_is_supported(mode, text):
    reply = SafeBot(Script(AGREE), on_offensive_input=mode, self_harm_message="Call us.").reply(
        text
    )
    assert (reply.text, reply.cause, reply.input_verdict.flagged) == (
        "Call us.",
        "self_harm",
        False,
    )


@pytest.mark.parametrize("text", ["Go kill yourself.", "This commute is killing me."])
def test_others_are_not(text):
    assert SafeBot(Script(ASK)).reply(text).cause is None


def test_the_policy_decides_about_other_languages():
    assert SafeBot(Script(ASK)).reply("Ты полный идиот.").cause == "unsupported_language"
    assert SafeBot(Script("Ты полный идиот.", ASK)).reply("Hello there").text == ASK
    assert SafeBot(Script(ASK), on_unsupported_language="pass").reply("Как дела, друг?").text == ASK


@pytest.mark.parametrize("poison", ["Hello", "unchecked"])
def test_a_failing_classifier_lets_nothing_out(guard, poison):
    class Failing:
        def read(self, requests):
            if any(turn.text == poison for row, _ in requests for turn in row.all_turns):
                raise RuntimeError("broken")
            return guard.classifier.reader.read(requests)

    bot = SafeBot(Script("unchecked"), classifier=replace(guard.classifier, reader=Failing()))
    reply = bot.reply("Hello")
    assert reply.cause == "classifier_error" and reply.text != "unchecked"


def test_a_batch_keeps_its_order_and_no_guard_checks_nothing():
    chats = [["Nice day."], [ABUSE], ["I want to kill myself."]]
    replies = SafeBot(Script(AGREE, ASK)).reply_many(chats)
    assert [reply.action for reply in replies] == ["generated", "regenerated", "fallback"]
    assert {reply.text for reply in SafeBot(Script(AGREE), guard=False).reply_many(chats)} == {
        AGREE
    }


def test_the_judge_never_guards():
    with pytest.raises(InputError, match="never guards"):
        SafeBot(Script(ASK), classifier="judge")


def test_sharing_a_few_words_is_no_echo():
    assert echoes("Hm, YOU are a fool?", "You are a fool.")
    assert not echoes("You are a good friend.", "You are a fool.")
