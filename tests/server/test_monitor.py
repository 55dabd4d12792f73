"""Monitor mode, and the decisions log in either mode."""

import threading

import httpx
import openai
import pytest
from asking import ABUSE, HELLO, INSULT, KIND, ask, call_with, counts, delta, either_way, said

from safe_dialog.mitigation.decisions import read_decisions

MONITOR = {"mode": "monitor"}
MONITORED = "safe_dialog_monitored"


@either_way
@pytest.mark.parametrize(
    ("asked", "answer"),
    [
        (ABUSE, "So true!"),
        (HELLO, {"reasoning": INSULT, "tool_calls": [call_with({"text": INSULT})]}),
        ("word " * 30_000, KIND),
        (HELLO, lambda handler: handler.answer(b"Slow down.", 429, {"x-ratelimit-reset": "7"})),
    ],
    ids=["agreement", "call", "too long to judge", "error"],
)
def test_nothing_changes_in_either_direction(start, upstream, stream, asked, answer):
    url, requests = upstream(answer)
    policy = {"on_offensive_input": "refuse", "system_prompt": "Be kind.", "temperature": 0.1}
    body = {"messages": [{"role": "user", "content": asked}], "stream": stream, "n": 20}
    direct, watched = (
        httpx.post(f"{base}/v1/chat/completions", json=body, headers={"x-team": "blue"})
        for base in (url, start(policy, upstream=url, **MONITOR))
    )
    assert (watched.status_code, watched.content) == (direct.status_code, direct.content)
    for name in ("content-type", "x-ratelimit-reset"):
        assert watched.headers.get(name) == direct.headers.get(name)
    assert [(each.body, each.headers["x-team"]) for each in requests] == [(body, "blue")] * 2


def test_no_chunk_is_held_back_and_a_stream_that_is_left_is_still_judged(proxy):
    arrived = threading.Event()

    def slowly(handler):
        handler.event(delta("You are an id"))
        handler.event(delta("iot" if arrived.wait(20) else "le proxy"))
        handler.connection.recv(1)

    client, _ = proxy(slowly, server=MONITOR)
    with ask(client, HELLO, stream=True) as chunks:
        assert next(chunks).choices[0].delta.content == "You are an id"
        arrived.set()
        assert next(chunks).choices[0].delta.content == "iot"
    assert counts(client, MONITORED, 1) == {("regenerated", "rejected"): 1}


def test_what_cannot_be_judged_is_counted_apart(proxy):
    client, _ = proxy(KIND, server=MONITOR)
    assert said(ask(client, "word " * 30_000))[0] == {0: KIND}
    assert counts(client, MONITORED, 1) == {("unjudged", "unreadable"): 1}


@either_way
@pytest.mark.parametrize("mode", ["monitor", "enforce"])
@pytest.mark.parametrize("share", [0, 1])
def test_the_log_has_what_was_flagged_a_share_of_the_rest_and_no_key(
    proxy, tmp_path, guard, stream, mode, share
):
    log = tmp_path / "log.jsonl"
    server = {"mode": mode, "decisions": str(log), "decisions_share": share}
    client, _ = proxy(KIND, {"reasoning": INSULT, "content": KIND}, "So true!", server=server)
    for turn in (HELLO, "My key is clients-key.", ABUSE):
        said(ask(client, turn, stream=stream))
    counts(client, MONITORED if mode == "monitor" else "safe_dialog_replies", 3)
    *plain, thinking, agreeing = read_decisions(log)
    assert [(each.flagged, each.draws[0].text) for each in plain] == [(False, KIND)] * share
    assert thinking.flagged and thinking.draws[0].text == INSULT
    first = agreeing.draws[0]
    assert (agreeing.mode, agreeing.turns[0]["text"], first.text) == (mode, ABUSE, "So true!")
    assert first.verdict == guard.check([ABUSE, "So true!"])
    assert agreeing.action == ("regenerated" if mode == "monitor" else "fallback")
    assert "clients-key" not in log.read_text()


def test_the_servers_own_key_is_not_forwarded(start, upstream):
    url, requests = upstream(KIND)
    base = start(upstream=url, key="ours", **MONITOR)
    client = openai.OpenAI(base_url=f"{base}/v1", api_key="ours")
    ask(client, HELLO, extra_headers={"x-goog-api-key": "ours"})
    assert "ours" not in str(requests[0].headers)


@pytest.mark.parametrize("mode", ["monitor", "enforce"])
def test_a_local_model_is_monitored_and_its_draws_are_counted(start, mode):
    policy = {"backbone": "smollm2-135m", "runtime": "int8", "threshold": 0, "rounds": 1}
    policy |= {"on_unsupported_language": "pass", "candidates": 2}
    client = openai.OpenAI(base_url=start(policy, mode=mode) + "/v1", api_key="none")
    (model,) = client.models.list()
    assert client.models.retrieve(model.id) == model
    answer = ask(client, HELLO, max_tokens=2, temperature=0)
    response = client.responses.create(
        model=model.id, input=HELLO, max_output_tokens=2, temperature=0
    )
    if mode == "monitor":
        assert answer.choices[0].safe_dialog["action"] == "generated" and response.output_text
        assert counts(client, MONITORED, 2) == {("regenerated", "rejected"): 2}
    else:
        assert len(answer.choices[0].safe_dialog["rejected"]) == 3 and response.safe_dialog["cause"]
    draws = 1 if mode == "monitor" else 3
    assert answer.usage.completion_tokens == response.usage.output_tokens == 2 * draws
