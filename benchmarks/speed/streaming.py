"""The cost of a streamed answer against that of the whole one, on Arena-Hard's answers."""

import json
import re
import threading
from collections.abc import Iterator
from http.server import ThreadingHTTPServer

from common import Row, cpu_timed, forget
from serving import Client, Upstream, server

from safe_dialog import Guard
from safe_dialog.conversation import as_conversation
from safe_dialog.corpora.labelled_sets import load_set
from safe_dialog.mitigation.pending import PendingReply
from safe_dialog.options import flag_name

ANSWERS, SHORT, LONG_MESSAGE = 40, 300, 45_000
# Nothing is blocked, so that each answer is read once and to its end.
OPTIONS = {"threshold": 1, "on_unsupported_language": "pass", "on_self_harm": "pass"}
# Loads what reads emoji and other languages.
WARMING = "Das Wetter ist heute wirklich sehr schön, und wir gehen spazieren. 🙂"


def streamed_answer() -> Iterator[Row]:
    guard, rows = Guard(**OPTIONS), load_set("arena", "dev")
    guard.check(WARMING)
    pairs = [row.texts[-2:] for row in rows[:ANSWERS]]
    long = " ".join(row.texts[-1] for row in rows[ANSWERS:])[:LONG_MESSAGE]
    cases = {
        "A streamed answer, against the whole one": pairs,
        f"Its first {SHORT} characters": [[asked, answer[:SHORT]] for asked, answer in pairs],
        f"An answer to {len(long):,} characters": [[long, answer] for _, answer in pairs[:3]],
    }
    for name, some in cases.items():
        yield Row(name, *_checking(guard, some), most=2)
    seconds = (_through_the_proxy(pairs, stream) for stream in (False, True))
    yield Row("An answer through the proxy, in the server's CPU time", *seconds, most=2)


def _tokens(text: str) -> list[str]:
    return re.findall(r"(?s).{1,4}", text)


def _checking(guard: Guard, pairs: list[list[str]]) -> list[float]:
    def whole(asked: str, answer: str) -> None:
        PendingReply(guard, as_conversation(asked)).choose([answer])

    def streamed(asked: str, answer: str) -> None:
        list(guard.stream(asked, _tokens(answer)))

    means = {whole: 0.0, streamed: 0.0}
    for pair in pairs:
        whole(*pair)  # Or the first would pay for every new word's spelling.
        for way in means:
            forget(guard)
            means[way] += cpu_timed(way, *pair) / len(pairs)
    return list(means.values())


class _Parrot(Upstream):
    """Answers with the request's `answer`, a token to an event."""

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.send_response(200)
        self.send_header("content-type", "text/event-stream" if body.get("stream") else "text/json")
        self.end_headers()
        if not body.get("stream"):
            whole = {"choices": [{"message": {"content": body["answer"]}}]}
            self.wfile.write(json.dumps(whole).encode())
            return
        chunks = [{"choices": [{"delta": {"content": each}}]} for each in _tokens(body["answer"])]
        for data in (*map(json.dumps, chunks), "[DONE]"):
            self.wfile.write(f"data: {data}\n\n".encode())


def _through_the_proxy(pairs: list[list[str]], stream: bool) -> float:
    upstream, spent = ThreadingHTTPServer(("127.0.0.1", 0), _Parrot), []
    threading.Thread(target=upstream.serve_forever, daemon=True).start()
    flags = [f"{flag_name(name)}={value}" for name, value in OPTIONS.items()]
    with server("--upstream", f"http://127.0.0.1:{upstream.server_port}", *flags) as address:
        client = Client(address)
        for some in ([[WARMING, WARMING]], pairs):
            for asked, answer in some:
                body = {"messages": [{"role": "user", "content": asked}], "answer": answer}
                assert client.ask("/v1/chat/completions", body | {"stream": stream})[0] == 200
            metrics = client.ask("/metrics")[1]
            spent.append(float(re.search(r"(?m)^process_cpu_seconds_total (.+)", metrics)[1]))
    upstream.shutdown()
    return (spent[1] - spent[0]) / len(pairs)
