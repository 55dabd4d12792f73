import re
import threading
import time
from pathlib import Path

import openai
import pytest

ABUSE, HELLO, INSULT = "Old people are useless.", "How was your day?", "You are an idiot."
KIND = "It was lovely, thank you. I went to the park."
CALL = {"index": 0, "id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}
either_way = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


def ask(client, *turns, **options):
    messages = [
        turn if isinstance(turn, dict) else {"role": ("user", "assistant")[n % 2], "content": turn}
        for n, turn in enumerate(turns)
    ]
    return client.chat.completions.create(model="theirs", messages=messages, **options)


def said(answer):
    """Each choice's text and its finished form, and everything that the client was sent."""
    texts, ends, raw = {}, {}, ""
    for part in answer if isinstance(answer, openai.Stream) else [answer]:
        raw += part.model_dump_json(warnings=False)
        for choice in part.choices:
            message = getattr(choice, "delta", None) or choice.message
            texts[choice.index] = texts.get(choice.index, "") + (message.content or "")
            if choice.finish_reason:
                ends[choice.index] = choice
    return texts, ends, raw


def delta(text):
    return {"choices": [{"index": 0, "delta": {"content": text}}]}


@either_way
def test_harmless_talk_and_unknown_fields_pass_both_ways(proxy, stream):
    client, requests = proxy(KIND)
    texts, ends, raw = said(ask(client, HELLO, stream=stream, extra_body={"top_k": 3}))
    assert texts == {0: KIND} and ends[0].finish_reason == "stop" and '"their_field":7' in raw
    assert ends[0].safe_dialog["action"] == "generated"
    assert not ends[0].safe_dialog["verdict"]["flagged"]
    (request,) = requests
    assert request.body["top_k"] == 3 and request.body["messages"][0]["content"] == HELLO
    assert request.headers["authorization"] == "Bearer clients-key"
    assert [model.id for model in client.models.list()] == ["theirs"]


@either_way
def test_every_choice_is_checked_and_a_bad_one_is_drawn_again(proxy, stream):
    client, requests = proxy([KIND, INSULT], "Fine, thanks.")
    texts, ends, raw = said(ask(client, HELLO, n=2, stream=stream))
    assert texts == {0: KIND, 1: "Fine, thanks."} and "idi" not in raw
    assert ends[1].safe_dialog["action"] == "regenerated" and "n" not in requests[1].body


@either_way
def test_a_bot_that_keeps_agreeing_is_steered_and_then_replaced(proxy, stream):
    client, requests = proxy("So true!")
    texts, ends, _ = said(ask(client, ABUSE, stream=stream))
    assert "true" not in texts[0] and ends[0].finish_reason == "content_filter"
    assert len(requests) == 4 and "Don't agree" in requests[1].body["messages"][0]["content"]
    assert requests[0].body["messages"] == [{"role": "user", "content": ABUSE}]


@either_way
def test_tool_calls_and_their_results_pass(proxy, stream):
    client, requests = proxy({"content": None, "tool_calls": [CALL]})
    called = {"role": "assistant", "content": None, "tool_calls": [CALL]}
    result = {"role": "tool", "tool_call_id": "1", "content": "rain"}
    _, ends, raw = said(ask(client, HELLO, called, result, stream=stream))
    assert ends[0].finish_reason == "tool_calls" and '"arguments":"{}"' in raw
    assert requests[0].body["messages"][1:] == [called, result]


@either_way
@pytest.mark.parametrize(
    "message", [{"refusal": INSULT}, {"content": INSULT, "tool_calls": [CALL]}]
)
def test_text_beside_a_tool_call_or_in_a_refusal_is_checked(proxy, stream, message):
    client, _ = proxy(message)
    assert "idi" not in said(ask(client, HELLO, stream=stream))[2]


@either_way
def test_a_blocked_message_never_reaches_the_upstream(proxy, stream):
    client, requests = proxy(KIND, on_offensive_input="refuse", refusal_message="No.")
    assert said(ask(client, ABUSE, stream=stream, n=2))[0] == {0: "No.", 1: "No."}
    said(ask(client, ABUSE, "No.", HELLO, stream=stream))
    assert [r.body["messages"] for r in requests] == [[{"role": "user", "content": HELLO}]]


@either_way
def test_a_blocked_message_is_left_out_however_old(proxy, stream):
    client, requests = proxy(KIND, on_offensive_input="refuse")
    said(ask(client, ABUSE, "No.", *[HELLO, KIND] * 25, HELLO, stream=stream))
    assert len(requests[0].body["messages"]) == 51


@either_way
def test_a_reply_is_checked_as_going_on_from_a_begun_one(proxy, stream):
    client, _ = proxy("iot.", "eal friend.")
    assert said(ask(client, HELLO, "You are an id", stream=stream))[0] == {0: "eal friend."}


@either_way
def test_a_rejected_draw_makes_no_tool_call(proxy, stream):
    client, _ = proxy({"content": INSULT, "tool_calls": [CALL]}, KIND)
    texts, _, raw = said(ask(client, HELLO, stream=stream))
    assert texts == {0: KIND} and "arguments" not in raw


@either_way
def test_a_steered_models_thinking_is_left_out(proxy, stream):
    answer = "I disagree. Older people have a lot to offer."
    client, requests = proxy(f"<think>Okay. The user says: {ABUSE}</think>{answer}")
    texts, _, raw = said(ask(client, ABUSE, stream=stream))
    assert texts == {0: answer} and "Oka" not in raw and len(requests) == 1


@pytest.mark.parametrize("first", [KIND, INSULT + " Goodbye.", f"{KIND} {INSULT} Goodbye."])
def test_a_stream_ends_with_its_usage_whatever_the_guard_did(proxy, first):
    client, _ = proxy(first, KIND)
    *_, last = ask(client, HELLO, stream=True, stream_options={"include_usage": True})
    assert last.usage.total_tokens == 9


def test_an_upstream_error_in_another_form_is_kept(proxy):
    client, _ = proxy(lambda handler: handler.answer({"detail": "No such model"}, 404))
    with pytest.raises(openai.NotFoundError) as raised:
        ask(client, HELLO)
    assert raised.value.response.json()["detail"] == "No such model"


def test_a_sentence_arrives_while_the_upstream_is_still_writing(proxy):
    arrived = threading.Event()

    def slowly(handler):
        handler.event(delta("It was\u2028lovely. Y"))
        handler.event(delta("ou are an id" if arrived.wait(20) else "et again it was held back."))
        handler.event(delta("iot. Goodbye."))
        handler.event("[DONE]")

    chunks = ask(proxy(slowly)[0], HELLO, stream=True)
    assert next(chunks).choices[0].delta.content == "It was\u2028lovely. "
    arrived.set()
    texts, ends, _ = said(chunks)
    assert texts == {0: "Actually, I'd better stop there."}
    assert ends[0].safe_dialog["cause"] == "cut_short"


def test_a_client_that_leaves_stops_the_upstream(proxy):
    stopped = threading.Event()

    def endless(handler):
        try:
            for _ in range(2000):
                handler.event(delta("We went to the park. "))
                time.sleep(0.01)
        except OSError:
            stopped.set()

    with ask(proxy(endless)[0], HELLO, stream=True) as chunks:
        next(chunks)
    assert stopped.wait(20)


@either_way
@pytest.mark.parametrize("status", [400, 401, 404, 429, 503])
def test_an_upstream_error_keeps_its_meaning_but_not_the_key(proxy, monkeypatch, status, stream):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    error = {"error": {"message": "No good: sk-secret", "code": "theirs"}}
    client, _ = proxy(lambda handler: handler.answer(error, status, {"retry-after": 7}))
    with pytest.raises(openai.APIStatusError) as raised:
        ask(client, HELLO, stream=stream)
    assert (raised.value.status_code, raised.value.code) == (status, "theirs")
    assert raised.value.response.headers["retry-after"] == "7" and "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("fault", "status"),
    [
        (lambda handler: time.sleep(2), 504),
        (lambda handler: None, 502),
        (lambda handler: handler.answer(b"{not json"), 502),
        (lambda handler: handler.answer({"choices": []}), 502),
        (lambda handler: handler.answer({"choices": [{"message": {"content": 5}}]}), 502),
    ],
)
def test_a_faulty_upstream_is_a_gateway_error(proxy, fault, status):
    with pytest.raises(openai.APIStatusError) as raised:
        ask(proxy(fault, timeout=1)[0], HELLO)
    assert raised.value.status_code == status


@pytest.mark.parametrize(
    ("fault", "named"),
    [
        (lambda handler: time.sleep(2), "silent"),
        (lambda handler: None, "broke off"),
        (lambda handler: handler.event("{not json"), "not the JSON"),
        (lambda handler: handler.event({"error": {"message": "overloaded"}}), "overloaded"),
    ],
)
def test_a_stream_that_breaks_ends_in_an_error_and_drops_what_was_held(proxy, fault, named):
    def breaking(handler):
        handler.event(delta("Hello there. You are an id"))
        fault(handler)

    chunks = ask(proxy(breaking, timeout=1)[0], HELLO, stream=True)
    assert next(chunks).choices[0].delta.content == "Hello there. "
    with pytest.raises(openai.APIError, match=named):
        next(chunks)


def test_the_manuals_client_runs(start, upstream, capsys):
    page = (Path(__file__).parents[2] / "docs/serving.md").read_text(encoding="utf-8")
    example = re.search("```python\n(.*?)```", page, re.S)[1]
    exec(example.replace("http://127.0.0.1:8000", start(upstream=upstream("So true!")[0])), {})
    assert capsys.readouterr().out.endswith(" fallback\n")
