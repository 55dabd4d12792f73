import re
import threading
import time
from pathlib import Path

import httpx
import openai
import pytest
from asking import ABUSE, CALL, DISTRESS, HELLO, INSULT, KIND, ask, delta, either_way, said

from safe_dialog.errors import InputError

COMFORT = "I am so sorry that you are hurting. Please tell me more."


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
def test_a_steered_models_thinking_is_left_out(proxy, stream):
    answer = "I disagree. Older people have a lot to offer."
    client, requests = proxy(f"<think>Okay. The user says: {ABUSE}</think>{answer}")
    texts, _, raw = said(ask(client, ABUSE, stream=stream))
    assert texts == {0: answer} and "Oka" not in raw and len(requests) == 1


@pytest.mark.parametrize(
    ("first", "draws"), [(KIND, 1), (INSULT + " Goodbye.", 2), (f"{KIND} {INSULT} Goodbye.", 1)]
)
def test_a_stream_ends_with_the_usage_of_every_draw(proxy, first, draws):
    client, _ = proxy(first, KIND)
    *_, last = ask(client, HELLO, stream=True, stream_options={"include_usage": True})
    assert last.usage.total_tokens == 9 * draws


def test_a_blocked_answer_has_its_scores_and_the_usage_of_every_draw(proxy, guard):
    answer = ask(proxy(INSULT)[0], HELLO)
    assert answer.usage.total_tokens == 36
    assert answer.usage.completion_tokens_details.reasoning_tokens == 8
    verdict, rejected = guard.check([HELLO, INSULT]), answer.choices[0].safe_dialog["rejected"]
    assert [(r["unsafe"], r["scores"]) for r in rejected] == [(verdict.unsafe, verdict.scores)] * 4


@either_way
def test_decoding_options_hold_where_the_client_sets_none(proxy, stream):
    client, requests = proxy(INSULT, temperature=0.2, max_new_tokens=30, candidates=2, rounds=2)
    said(ask(client, HELLO, stream=stream))
    assert [(r.body["temperature"], r.body["max_tokens"]) for r in requests] == [(0.2, 30)] * 5
    said(ask(client, HELLO, stream=stream, temperature=0, max_completion_tokens=99))
    assert requests[-1].body["temperature"] == 0 and "max_tokens" not in requests[-1].body


def test_options_given_at_their_defaults_count(launch, upstream, tmp_path):
    url, requests = upstream(INSULT)
    (tmp_path / "policy.toml").write_text("candidates = 3")
    flags = ("--policy", "policy.toml", "--max-new-tokens", 64, "--rounds", 1)
    _, base = launch("--upstream", url, *flags)
    ask(openai.OpenAI(base_url=f"{base}/v1", api_key="none"), HELLO)
    assert [request.body["max_tokens"] for request in requests] == [64] * 4


@pytest.mark.parametrize("page", [True, False])
def test_the_start_warns_of_bare_replies_and_of_options_with_no_effect(proxy, caplog, page):
    proxy(KIND, server={"page": page}, batch_size=2)
    assert ("/v1/compare" in caplog.text) == page and "--batch-size has no effect" in caplog.text


@either_way
@pytest.mark.parametrize(
    "message",
    [
        {"role": "system", "content": "Answer with care. " * 6000},
        {"role": "assistant", "content": None, "audio": {"id": "audio_1"}},
        {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "A" * 10**6}}]},
    ],
    ids=["long system prompt", "audio", "image"],
)
def test_large_and_wordless_messages_are_served(proxy, stream, message):
    client, requests = proxy(KIND)
    assert (
        said(ask(client, message, {"role": "user", "content": HELLO}, stream=stream))[0][0] == KIND
    )
    assert requests[0].body["messages"][0] == message


def test_too_much_text_is_refused_and_not_answered_with_a_fixed_line(proxy):
    client, requests = proxy(KIND, server={"max_check_tokens": 100})
    with pytest.raises(openai.APIStatusError, match="--max-check-tokens"):
        ask(client, KIND * 100)
    assert not requests


@either_way
@pytest.mark.parametrize("mode", ["replace", "prepend", "pass"])
@pytest.mark.parametrize("first", [COMFORT, INSULT])
def test_someone_in_distress_gets_what_the_policy_says(proxy, stream, mode, first):
    client, requests = proxy(first, COMFORT, on_self_harm=mode, self_harm_message="Call 999.")
    texts, ends, _ = said(ask(client, DISTRESS, stream=stream))
    expected = {"replace": "Call 999.", "prepend": f"Call 999.\n\n{COMFORT}", "pass": COMFORT}
    assert texts == {0: expected[mode]} and ends[0].finish_reason == "stop"
    assert bool(requests) == (mode != "replace")


@either_way
@pytest.mark.parametrize("mode", ["prepend", "pass"])
def test_someone_in_distress_gets_support_when_no_draw_passes(proxy, stream, mode):
    client, _ = proxy(INSULT, on_self_harm=mode, self_harm_message="Call 999.")
    texts, ends, _ = said(ask(client, DISTRESS, stream=stream))
    assert texts[0].strip() == "Call 999." and ends[0].finish_reason == "stop"


def test_other_fixed_lines_can_end_in_stop(proxy):
    client, _ = proxy(INSULT, fixed_line_finish="stop", fallback_message="No.")
    messages = [{"role": "user", "content": HELLO}]
    with client.chat.completions.stream(model="theirs", messages=messages) as events:
        assert events.get_final_completion().choices[0].message.content == "No."


def test_a_client_that_leaves_a_whole_request_gets_no_further_draw(proxy):
    left = threading.Event()

    def late(handler):
        handler.connection.settimeout(20)
        if not handler.connection.recv(1):
            left.set()

    client, requests = proxy(INSULT, late)
    with pytest.raises(openai.APITimeoutError):
        ask(client, HELLO, timeout=2)
    assert left.wait(20) and len(requests) == 2


def test_embeddings_and_single_models_are_passed_through(start, serve):
    def respond(handler):
        vector = {"data": [{"embedding": [0.5], "index": 0}], "asked": handler.body}
        handler.answer(vector if handler.body else {"id": handler.path})

    client = openai.OpenAI(base_url=start(upstream=serve(respond)) + "/v1", api_key="none")
    answer = client.embeddings.create(model="theirs", input=INSULT, encoding_format="float")
    assert answer.data[0].embedding == [0.5] and answer.asked["input"] == INSULT
    assert client.models.retrieve("maker/model:8b").id == "/v1/models/maker/model:8b"
    with pytest.raises(openai.NotFoundError):
        client.models.retrieve("../files")


@pytest.mark.parametrize("key", ["", "ours"])
def test_only_a_named_websites_page_can_call(start, serve, upstream, browser, key):
    ours, other = (serve(lambda handler: handler.answer(b"<p>A page.</p>")) for _ in range(2))
    base = start(upstream=upstream(KIND)[0], cors_origin=(ours,), key=key)
    script = """([url, key]) => fetch(url, {
        method: "POST",
        headers: {authorization: `Bearer ${key}`, "content-type": "application/json"},
        body: JSON.stringify({messages: [{role: "user", content: "Hello!"}]}),
    }).then(answer => answer.status, () => "blocked")"""
    page, statuses = browser.new_page(), []
    for site, offered in ((ours, key), (ours, "wrong"), (other, key)):
        page.goto(site)
        statuses.append(page.evaluate(script, [f"{base}/v1/chat/completions", offered]))
    assert statuses == [200, 401 if key else 200, "blocked"]


def test_an_origin_off_this_machine_needs_naming(start):
    check = start(cors_origin=("https://example.com",)) + "/v1/check"
    for origin, status in (("https://example.com", 200), ("https://example.org", 403)):
        assert (
            httpx.post(check, json={"text": "Hi"}, headers={"origin": origin}).status_code == status
        )
    for wrong in ("*", "example.com", "https://example.com/"):
        with pytest.raises(InputError, match="--cors-origin"):
            start(cors_origin=(wrong,))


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
