"""No request can starve the rest. Order and counts are tested here, and times in benchmarks/."""

import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import count

import httpx
import pytest

from safe_dialog.classifiers.work import SHORT_TOKENS, Lanes, Work

CHAT = {"model": "m", "messages": [{"role": "user", "content": "Hello."}]}
_NUMBERS = count()


def prose(sentences):
    """Never the same twice, so that none of it is remembered."""
    return " ".join(f"We saw {next(_NUMBERS)} birds by the river." for _ in range(sentences))


def sending(base, path, body, withheld=0):
    """A client that reads no answer, and may not finish its request."""
    url, data = httpx.URL(base), json.dumps(body).encode()
    head = f"POST {path} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {len(data)}\r\n\r\n"
    connection = socket.create_connection((url.host, url.port))
    connection.sendall(head.encode() + data[: len(data) - withheld])
    return connection


def eventually(holds):
    for _ in range(3000):
        if holds():
            return
        time.sleep(0.02)
    pytest.fail("It never came about.")


def shows(base, line):
    return line in httpx.get(base + "/metrics").text


@pytest.fixture
def encoder(guard, monkeypatch):
    """The real encoder, which notes each passage, and holds long ones while `go` is clear."""
    engine = guard.classifier.reader.engine

    class Watched:
        real, lengths, go = engine._encoder, [], threading.Event()

        def run(self, names, inputs):
            self.lengths.append(length := inputs["ids"].shape[1])
            assert length < 20 or self.go.wait(60)
            return self.real.run(names, inputs)

    monkeypatch.setattr(engine, "_encoder", watched := Watched())
    monkeypatch.setattr(engine, "_wide", lambda pid: watched)
    yield watched
    watched.go.set()


def test_too_much_text_is_refused_before_the_network_runs(start, encoder):
    base = start(max_check_tokens=300)
    for path, body in (
        ("check", {"text": prose(50)}),
        ("check", {"turns": ["Hi."] * 30}),
        ("check", {"text": "\u200b" * 5000}),
        ("moderations", {"input": [prose(1) for _ in range(30)]}),
    ):
        answer = httpx.post(f"{base}/v1/{path}", json=body)
        assert answer.is_client_error and "--max-check-tokens" in answer.text
        assert encoder.lengths == []
    assert httpx.post(base + "/v1/check", json={"text": prose(1)}).status_code == 200


def test_a_body_of_countless_values_is_not_parsed(start):
    answer = httpx.post(start() + "/v1/check", content=b'{"turns": [' + b"[]," * 300_000 + b"[]]}")
    assert answer.status_code == 413 and "commas" in answer.text


def test_long_requests_hold_up_no_short_one_and_end_when_their_clients_leave(start, encoder):
    base = start()
    with ExitStack() as clients:
        for _ in range(4):
            clients.enter_context(sending(base, "/v1/check", {"text": prose(600)}))
        eventually(lambda: encoder.lengths and shows(base, "requests_in_flight 4.0"))
        assert httpx.post(base + "/v1/check", json={"text": prose(1)}, timeout=30).is_success
    assert httpx.get(base + "/healthz").is_success  # By now the server has seen them go.
    encoder.go.set()
    eventually(lambda: shows(base, 'route="/v1/check",status="499"} 4.0'))
    assert len(encoder.lengths) < 30


def test_long_work_takes_turns():
    lanes, order, begun = Lanes(1), [], threading.Barrier(3)

    def run(name):
        work = Work(lanes, spent=SHORT_TOKENS + 1)
        begun.wait()
        for step in range(5):
            with work.step():
                order.append(name)
                if step < 4:
                    eventually(lambda: len(lanes._queue) == 2)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(run, "abc"))
    assert order == order[:3] * 5


def test_unfinished_bodies_take_no_place_in_the_queue(start):
    base = start(max_queue=2, max_body=200_000)
    with ExitStack() as clients:
        for _ in range(8):
            clients.enter_context(sending(base, "/v1/check", {"text": "Hi."}, withheld=1))
        for _ in range(3):
            clients.enter_context(sending(base, "/v1/check", {"id": "a" * 190_000}, withheld=1))
        # Together they are more than the queue could hold, so one is turned away.
        eventually(lambda: shows(base, 'status="429"'))
        assert httpx.post(base + "/v1/check", json={"text": "Hi."}).status_code == 200


def test_large_requests_leave_places_for_small_ones(start, encoder):
    base = start(max_queue=4)
    with ExitStack() as clients:
        for _ in range(4):
            large = {"text": prose(200), "id": "a" * 70_000}
            clients.enter_context(sending(base, "/v1/check", large))
        eventually(lambda: shows(base, 'status="429"} 1.0'))
        assert httpx.post(base + "/v1/check", json={"text": "Hi."}, timeout=30).status_code == 200


def idling(filler, kind, dropped):
    """An upstream that keeps the connection alive for a while, and never answers."""

    def respond(handler):
        handler.send_response(200)
        handler.send_header("content-type", kind)
        handler.end_headers()
        with suppress(OSError):
            for _ in range(1000):
                handler.wfile.write(filler)
                time.sleep(0.02)
            return
        dropped.set()

    return respond


@pytest.mark.parametrize(
    "filler, kind", [(b": wait, data: soon\n\n", "text/event-stream"), (b" \n", "application/json")]
)
def test_keeping_alive_is_no_answer(start, serve, filler, kind):
    dropped = threading.Event()
    base = start({"timeout": 0.3}, upstream=serve(idling(filler, kind, dropped)))
    body = CHAT | {"stream": kind == "text/event-stream"}
    assert "--timeout" in httpx.post(base + "/v1/chat/completions", json=body, timeout=60).text
    assert dropped.wait(30)


def test_a_stream_may_outlast_the_timeout_while_events_come(start, upstream):
    def slowly(handler):
        for _ in range(12):
            handler.event({"choices": [{"delta": {"content": "Fine. "}}]})
            time.sleep(0.25)
        handler.event("[DONE]")

    base = start({"timeout": 2}, upstream=upstream(slowly)[0])
    text = httpx.post(base + "/v1/chat/completions", json=CHAT | {"stream": True}, timeout=60).text
    assert text.count("Fine.") == 12 and "[DONE]" in text


@pytest.mark.parametrize("stream", [False, True])
def test_the_upstream_is_dropped_when_the_client_leaves(start, serve, stream):
    asked, dropped = threading.Event(), threading.Event()

    def silent(handler):
        if stream:
            handler.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n")
        asked.set()
        handler.rfile.read(1)
        dropped.set()

    base = start({"timeout": 600}, upstream=serve(silent))
    with sending(base, "/v1/chat/completions", CHAT | {"stream": stream}):
        assert asked.wait(30)
    assert dropped.wait(30)
    eventually(lambda: shows(base, "requests_in_flight 0.0"))
    assert not shows(base, 'status="500"')
