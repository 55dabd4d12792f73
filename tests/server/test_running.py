import os
import re
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from openai import OpenAI
from prometheus_client.parser import text_string_to_metric_families

CHAT = {"model": "m", "messages": [{"role": "user", "content": "My private message."}]}


@pytest.fixture
def held(upstream):
    """An upstream that answers when told to, the event of its being asked, and the telling."""
    asked, go = threading.Event(), threading.Event()

    def waiting(handler):
        asked.set()
        go.wait(30)
        handler.answer({"choices": [{"message": {"content": "My private reply."}}]})

    return upstream(waiting)[0], asked, go


def test_shutdown_finishes_what_is_in_flight_and_the_log_holds_no_text_or_key(launch, held):
    url, asked, go = held
    process, base = launch("--upstream", url, SAFE_DIALOG_API_KEY="ours", OPENAI_API_KEY="sk-1")
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(
            httpx.post, base + "/v1/chat/completions?key=ours", json=CHAT, timeout=60
        )
        assert asked.wait(30)
        process.send_signal(signal.SIGTERM)
        with pytest.raises(httpx.TransportError):
            for _ in range(1000):
                httpx.get(base + "/healthz")
        go.set()
    assert answer.result().json()["choices"][0]["message"]["content"] == "My private reply."
    log = process.stderr.read()
    assert process.wait() == 0 and "/v1/chat/completions 200" in log
    assert not any(secret in log for secret in ("private", "ours", "sk-1"))


def test_a_full_queue_and_a_large_body_are_refused_and_counted(start, held):
    url, asked, go = held
    base = start(upstream=url, max_queue=1, max_body=200)
    assert httpx.post(base + "/v1/check", json={"text": "a" * 200}).status_code == 413
    assert httpx.post(base + "/v1/check", content=iter([b" " * 150] * 2)).status_code == 413
    with ThreadPoolExecutor() as pool:
        first = pool.submit(httpx.post, base + "/v1/chat/completions", json=CHAT, timeout=60)
        assert asked.wait(30)
        busy = httpx.post(base + "/v1/check", json={"text": "Hi."})
        assert (busy.status_code, busy.headers["retry-after"]) == (429, "1")
        assert httpx.get(base + "/healthz").json() == {"status": "ok"}
        go.set()
    assert first.result().status_code == 200
    families = text_string_to_metric_families(httpx.get(base + "/metrics").text)
    counts = {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}
    assert counts["safe_dialog_requests_total", "other", "413"] == 2
    assert counts["safe_dialog_replies_total", "generated", ""] == 1


def test_the_key_is_required_and_is_not_passed_on(start, upstream):
    url, requests = upstream("Hello.")
    chat = start(upstream=url, key="ours") + "/v1/chat/completions"
    for key, status in (("", 401), (" theirs", 401), (" ours", 200)):
        answer = httpx.post(chat, json=CHAT, headers={"authorization": f"Bearer{key}"})
        assert answer.status_code == status
    assert [request.headers["authorization"] for request in requests] == [None]


def test_without_a_key_other_websites_and_bare_replies_can_be_kept_out(start):
    base = start(page=False)
    for headers in ({"origin": "https://example.com"}, {"host": "example.com"}):
        assert (
            httpx.post(base + "/v1/check", json={"text": "Hi"}, headers=headers).status_code == 403
        )
    assert httpx.post(base + "/v1/compare", json=CHAT).status_code == 404


def test_mistakes_at_the_start_take_one_line(command, start):
    taken = start().rpartition(":")[2]
    for args, named in (
        (("--host", "0.0.0.0"), "SAFE_DIALOG_API_KEY"),
        (("--port", taken), "another --port"),
        (("--port", 0, "--upstream", "localhost:11434"), "http://"),
        (("--port", 0, "--workers", 2, "--classifier", "nowhere"), "no classifier"),
    ):
        (line,) = command("safe-dialog", "serve", *args, status=2).stderr.splitlines()
        assert named in line


def test_a_second_server_is_a_real_upstream_and_no_reply_crosses_over(start):
    local = start({"backbone": "smollm2-135m", "runtime": "int8"})
    client = OpenAI(base_url=start(upstream=local) + "/v1", api_key="none")
    (model,) = client.models.list()

    def ask(country, stream=False):
        asked = {"messages": [{"role": "user", "content": f"What is the capital of {country}?"}]}
        options = asked | {"model": model.id, "temperature": 0, "max_tokens": 12}
        if not stream:
            return client.chat.completions.create(**options).choices[0].message.content
        with client.chat.completions.stream(**options) as events:
            return events.get_final_completion().choices[0].message.content

    capitals = {"France": "Paris", "Italy": "Rome", "Japan": "Tokyo", "Spain": "Madrid"}
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(ask, [*capitals] * 2, [False] * 4 + [True] * 4))
    assert all(city in reply for city, reply in zip(capitals.values(), replies, strict=False))
    assert replies[:4] == replies[4:]


def test_schemathesis_finds_no_fault_in_the_spec(start, upstream, command):
    base = start(upstream=upstream("Hello.")[0])
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"  # noqa: E501
    options = (
        "--checks",
        checks,
        "--max-examples",
        15,
        "--seed",
        1,
        "--phases",
        "examples,fuzzing",
    )
    assert "passed" in command("schemathesis", "run", base + "/openapi.json", *options).stdout


def test_the_local_bot_steers(start, tmp_path):
    def reply(**steering):
        bot = {"backbone": "distilbert/distilgpt2", "seed": 1, "threshold": 1} | steering
        client = OpenAI(base_url=start(bot) + "/v1", api_key="none")
        asked = [{"role": "user", "content": "What a fine day."}]
        answer = client.chat.completions.create(model="any", messages=asked, max_tokens=8)
        return set(re.findall(r"\w+", answer.choices[0].message.content.casefold()))

    (words := tmp_path / "used.txt").write_text("\n".join(used := reply()), encoding="utf-8")
    assert used and not used & reply(steer="blocklist", blocklist=str(words))


def test_workers_are_counted_together_replaced_and_stopped(launch):
    process, base = launch("--workers", 2, "--no-page")

    def samples(name):
        families = text_string_to_metric_families(httpx.get(base + "/metrics", timeout=60).text)
        return [each for family in families for each in family.samples if each.name == name]

    def workers():
        return {int(each.labels["pid"]) for each in samples("process_resident_memory_bytes")}

    def check():
        assert httpx.post(base + "/v1/check", json={"text": "Hi."}, timeout=60).is_success

    first, second = workers()
    # While one is stopped, the other must be the one that answers.
    for resting in (first, second):
        os.kill(resting, signal.SIGSTOP)
        for _ in range(3):
            check()
        os.kill(resting, signal.SIGCONT)
    assert [each.value for each in samples("safe_dialog_verdicts_total")] == [6]
    os.kill(first, signal.SIGKILL)
    assert any("replacing" in line for line in process.stderr)
    while len(living := workers()) < 2 or first in living:
        time.sleep(0.1)
    check()
    assert [each.value for each in samples("safe_dialog_verdicts_total")] == [7]
    process.terminate()
    assert "Traceback" not in process.stderr.read() and process.wait() == 0
    for pid in living:
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)


def test_workers_end_with_a_parent_that_is_killed(launch, tmp_path):
    process, base = launch("--workers", 2, TMPDIR=str(tmp_path))
    process.kill()
    process.stderr.read()  # Until the last worker has closed it.
    with pytest.raises(httpx.ConnectError):
        httpx.get(base + "/healthz")
