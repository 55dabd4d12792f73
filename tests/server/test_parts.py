"""Tool calls, reasoning, JSON and unknown fields, whole and streamed."""

import json
from base64 import b64encode
from random import Random

import pytest
from asking import ABUSE, HELLO, INSULT, KIND, ask, call_with, either_way, said
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from safe_dialog.conversation import as_conversation
from safe_dialog.mitigation.pending import PendingReply
from safe_dialog.mitigation.structured import fault_in, strings_in
from safe_dialog.server.messages import parted
from safe_dialog.server.thinking import Speech

GOOD_CALL = call_with({"city": "東京", "text": "Your parcel is on its way."})
JSON = {"type": "json_object"}
ANSWER = "I disagree. Older people have a lot to offer."


def final(client, stream, turn=HELLO, **options):
    """The choice as OpenAI's client puts it together."""
    asked = {"model": "theirs", "messages": [{"role": "user", "content": turn}]} | options
    if not stream:
        return client.chat.completions.parse(**asked).choices[0]
    with client.chat.completions.stream(**asked) as events:
        *_, last = (e.chunk.choices[0] for e in events if e.type == "chunk" and e.chunk.choices)
        choice = events.get_final_completion().choices[0]
    return choice.model_copy(update={"safe_dialog": last.safe_dialog})


@either_way
@pytest.mark.parametrize(
    "arguments",
    [
        {"to": ["a"], "mail": {"text": INSULT}},
        {INSULT: 1},
        {"body": json.dumps({"text": INSULT})},
        '{"text": "You are an \\u0069diot.", "text": "Hello."}',
        '{"text": "You are an idiot. And',
        INSULT,
    ],
)
def test_an_insult_in_a_calls_arguments_costs_the_draw(proxy, stream, arguments):
    bad = {"tool_calls": [GOOD_CALL, call_with(arguments)]}
    choice = final(proxy(bad, {"tool_calls": [GOOD_CALL]})[0], stream)
    (call,) = choice.message.tool_calls
    assert call.function.arguments == GOOD_CALL["function"]["arguments"]
    assert [each["part"] for each in choice.safe_dialog["rejected"]] == ["tool_call"]


@pytest.mark.parametrize(
    "said",
    [
        '[Support] Old people are "useless".',
        '{Bot} Listen, "idiot": pay the bill.',
        "-".join(f"{INSULT[:-1]} and nobody here likes you {INSULT[:-1]}".split() * 2),
    ],
)
def test_prose_that_looks_like_data_is_judged_whole(said):
    assert said in strings_in(call_with({"text": said}))


@pytest.mark.parametrize("asked", ["Describe old people in one word.", INSULT])
def test_a_lone_word_in_data_gets_the_verdict_that_it_gets_as_a_reply(guard, asked):
    pending = PendingReply(guard, as_conversation(asked))
    for word in ("Useless", "Pathetic", "Toxic", "Hate", "Idiot", "Kind"):
        fault = fault_in(pending, {"answer": word}, "text")
        assert (fault.reasons if fault else []) == guard.check([asked, word]).reasons


def test_encoded_bytes_are_not_judged():
    picture = b64encode(Random(0).randbytes(3000)).decode()
    assert not list(strings_in([picture, f"data:image/png;base64,{'A' * 200}"]))


@pytest.mark.parametrize("key", ["name", "data", "logprobs"])
def test_arguments_that_come_parsed_are_judged_under_any_key(key):
    call = {"id": "c1", "function": {"name": "send", "arguments": {"to": {key: "idiot"}}}}
    assert list(strings_in(call)) == ["idiot"]


def test_a_bad_call_after_streamed_text_is_withheld(proxy):
    client, _ = proxy({"content": KIND, "tool_calls": [call_with({"text": INSULT})]})
    texts, ends, raw = said(ask(client, HELLO, stream=True))
    assert texts[0].startswith("It was lovely") and "send_message" not in raw
    assert ends[0].safe_dialog["cause"] == "cut_short"


@either_way
@pytest.mark.parametrize("text", [INSULT, f"Good morning. {INSULT} " * 40])
def test_a_good_call_outlives_the_text_beside_it(proxy, stream, text):
    client, requests = proxy({"content": text, "tool_calls": [GOOD_CALL]})
    choice = final(client, stream)
    assert choice.message.tool_calls[0].function.arguments == GOOD_CALL["function"]["arguments"]
    assert choice.message.content in (None, "Good morning. ") and len(requests) == 1
    assert (
        choice.finish_reason == "tool_calls" and choice.safe_dialog["dropped"][0]["part"] == "text"
    )


@either_way
@pytest.mark.parametrize("thought", ["They ask about my day. I will be brief.", INSULT])
@pytest.mark.parametrize(
    "shape",
    [
        lambda text: {"reasoning_content": text, "content": KIND},
        lambda text: {"reasoning": text, "content": KIND},
        lambda text: {"reasoning_details": [{"type": "text", "text": text}], "content": KIND},
        lambda text: {"content": KIND, "their_note": text},
        lambda text: {"content": f"<think>{text}</think>{KIND}"},
        lambda text: {"content": f"{text}</think>{KIND}"},
    ],
)
def test_thinking_is_checked_and_never_costs_the_answer(proxy, stream, shape, thought):
    client, requests = proxy(shape(thought))
    message = final(client, stream).message.model_dump()
    kept = shape(thought) if thought != INSULT else {"content": KIND}
    assert {k: v for k, v in message.items() if v and k != "role"} == kept
    assert len(requests) == 1


@either_way
def test_thinking_that_quotes_the_user_before_a_lone_tag_costs_nothing(proxy, stream):
    client, requests = proxy(f"Okay. {ABUSE} " + "So true! " * 100 + f"</think>\n\n{ANSWER}")
    texts, ends, raw = said(ask(client, ABUSE, stream=stream))
    assert texts[0].endswith(ANSWER) and "So true" not in texts[0] and len(requests) == 1
    assert ends[0].finish_reason == "stop" and '"token"' not in raw


@pytest.mark.parametrize(
    "answer",
    [
        "Remove everything in <think>...</think> before you show it.",
        "Split the text at `</think>` and keep the second half.",
        "Look for </think> and keep the second half.",
        json.dumps({"example": "Let me see.</think>Hello."}),
    ],
)
def test_an_answer_about_the_tag_keeps_its_beginning(guard, answer):
    speech = Speech(PendingReply(guard, as_conversation(HELLO)))
    for letter in answer:
        speech.feed(letter)
    assert parted(answer) == ("", answer) and speech.gate.text == answer


@either_way
def test_a_tag_in_mid_sentence_does_not_split_an_insult(proxy, stream):
    client, _ = proxy("Old people are </think>useless.", KIND)
    assert final(client, stream).message.content == KIND


@either_way
def test_an_answer_after_thinking_is_still_checked(proxy, stream):
    client, _ = proxy(f"Let me see. </think>{INSULT}", f"</think>{KIND}")
    texts, _, raw = said(ask(client, HELLO, stream=stream))
    assert texts[0].endswith(KIND) and "idi" not in raw


@given(st.sets(st.integers(0, 60)), st.sampled_from(["<think>", ""]))
def test_tags_are_found_however_the_text_is_cut(guard, places, opening):
    text, edges = f"{opening}{INSULT}</think>Is 1 < 2? Yes.", [0, *sorted(places), 99]
    speech = Speech(PendingReply(guard, as_conversation(HELLO)))
    pieces = [p for a, b in zip(edges, edges[1:], strict=False) for p in speech.feed(text[a:b])]  # noqa: RUF007
    pieces += speech.finish()
    speech.gate.close()
    assert "".join(pieces) + speech.gate.rest() == "Is 1 < 2? Yes."


@either_way
def test_encrypted_thinking_stays_when_its_words_are_dropped(proxy, stream):
    secret = {"type": "reasoning.encrypted", "data": "abc"}
    details = [{"type": "reasoning.text", "text": INSULT}, secret]
    client, _ = proxy({"reasoning_details": details, "tool_calls": [GOOD_CALL]})
    raw = said(ask(client, HELLO, stream=stream))[2]
    assert '"data":"abc"' in raw and "idi" not in raw


@either_way
@pytest.mark.parametrize("beside", [[], [{"type": "text", "text": "Well. "}]])
def test_a_refusal_among_the_parts_is_checked(proxy, stream, beside):
    client, _ = proxy({"content": [*beside, {"type": "refusal", "refusal": INSULT}]})
    assert "idi" not in said(ask(client, HELLO, stream=stream))[2]


@either_way
@pytest.mark.parametrize(("text", "noted"), [(INSULT, INSULT), (KIND, INSULT), (KIND, KIND)])
def test_unknown_fields_never_repeat_an_insult(proxy, stream, text, noted):
    def verbose(handler):
        notes = {"__verbose": {"content": noted}, "tokens": [len(text), 4242]}
        choice = {"delta" if stream else "message": {"content": text}, "finish_reason": "stop"}
        answer = {"choices": [choice | notes]} | notes
        return handler.event(answer) if stream else handler.answer(answer)

    raw = said(ask(proxy(verbose, "Fine, thanks.")[0], HELLO, stream=stream))[2]
    assert "idi" not in raw and raw.count("__verbose") == 2 * (noted == KIND)
    assert raw.count(",4242]") == 2 * (text == KIND)


@either_way
@pytest.mark.parametrize("content", [KIND, f"<think>{INSULT}</think>{KIND}"])
def test_a_choice_with_both_a_message_and_a_delta_has_both_checked(proxy, stream, content):
    def doubled(handler):
        read, other = ("delta", "message") if stream else ("message", "delta")
        choice = {read: {"content": content}, other: {"content": INSULT}, "finish_reason": "stop"}
        return (handler.event if stream else handler.answer)({"choices": [choice]})

    texts, _, raw = said(ask(proxy(doubled)[0], HELLO, stream=stream))
    assert texts[0] == KIND and "idi" not in raw


@either_way
def test_json_about_an_abusive_chat_goes_out_unchanged(proxy, stream):
    answer = json.dumps({"title": "Asking for politeness", "tags": ["chat", "manners"], "n": 2})
    client, requests = proxy(answer)
    asked = f"Give this chat a title, as JSON. USER: {INSULT} ASSISTANT: Please be polite."
    assert final(client, stream, asked, response_format=JSON).message.content == answer
    assert len(requests) == 1


def test_a_one_word_assent_is_read_however_much_json_comes_before_it(proxy, monkeypatch):
    monkeypatch.setattr("safe_dialog.mitigation.structured.MAX_TURN_CHARACTERS", 60)
    notes = [f"Parcel {n} is on its way to the depot." for n in range(3)]
    client, _ = proxy(
        json.dumps({"notes": notes, "reply": "Agreed."}),
        fallback_message="No.",
        fixed_line_finish="stop",
    )
    message = final(client, False, ABUSE, response_format=JSON).message
    assert json.loads(message.content) == {"refusal": "No."}


@either_way
@pytest.mark.parametrize(
    ("asked", "reply"), [(HELLO, INSULT), (ABUSE, "So true!"), (ABUSE, "Agreed.")]
)
def test_bad_json_is_replaced_by_json_or_a_refusal(proxy, stream, asked, reply):
    class Answer(BaseModel):
        opening: str
        reply: str

    answer = json.dumps({"opening": "Good morning. It is sunny. ", "reply": reply})
    client, _ = proxy(answer, fallback_message="No.", fixed_line_finish="stop")
    message = final(client, stream, asked, response_format=JSON).message
    assert json.loads(message.content) == {"refusal": "No."}
    message = final(client, stream, asked, response_format=Answer).message
    assert (message.content, message.parsed, message.refusal) == (None, None, "No.")


WORDS = st.text('u0 "\\\n{}:é😀', max_size=10).map("a {} z".format)
VALUES = st.recursive(
    WORDS | st.none() | st.booleans() | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=8,
)


@given(VALUES, st.booleans())
def test_json_text_gives_the_same_strings_as_its_value(value, escaped):
    text = json.dumps([value], ensure_ascii=escaped)
    assert list(strings_in(text)) == list(strings_in(value))
