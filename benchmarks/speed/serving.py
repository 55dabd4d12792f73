"""The server under 32 clients. They run on the same cores, and their work counts against it."""

import json
import re
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

from common import COMMAND, Row, messages, timed

from safe_dialog import Guard

CLIENTS, SOAK_SECONDS = 32, 60


class Client(threading.local):
    """A connection for each thread."""

    def __init__(self, address: str) -> None:
        self.connection = HTTPConnection(address, timeout=120)

    def ask(self, path: str, body: object = None) -> tuple[int, str]:
        self.connection.request("POST" if body else "GET", path, body and json.dumps(body).encode())
        response = self.connection.getresponse()
        return response.status, response.read().decode()


@contextmanager
def server(*args: str) -> Iterator[str]:
    command = [COMMAND, "serve", "--port", "0", *args]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        address = next(line for line in process.stderr if "Serving" in line).split("//")[1].strip()
        threading.Thread(target=process.stderr.read, daemon=True).start()
        try:
            yield address
        finally:
            process.terminate()
            process.wait()


def throughput() -> Iterator[Row]:
    warming, texts, guard = messages()[-300:], messages()[3000:4500], Guard()
    guard.score_many(warming)
    batch = timed(guard.score_many, texts)
    with server() as address, ThreadPoolExecutor(CLIENTS) as pool:
        client = Client(address)

        def check(some: list[str]) -> None:
            answers = pool.map(lambda text: client.ask("/v1/check", {"text": text}), some)
            assert {status for status, _ in answers} == {200}

        check(warming)
        yield Row(
            f"{len(texts):,} over HTTP, against our batch scoring", batch, timed(check, texts)
        )


class Upstream(BaseHTTPRequestHandler):
    """Says back the number that each request carries, whole or as a stream."""

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        text, streamed = f"I see. Your ticket is {body['user']}.", body.get("stream")
        chunks = [{"choices": [{"delta": {"content": word + " "}}]} for word in text.split()]
        events = "".join(f"data: {data}\n\n" for data in (*map(json.dumps, chunks), "[DONE]"))
        whole = json.dumps({"choices": [{"message": {"content": text}}]})
        self.send_response(200)
        self.send_header("content-type", "text/event-stream" if streamed else "application/json")
        self.end_headers()
        self.wfile.write((events if streamed else whole).encode())

    def log_message(self, *args: object) -> None:
        pass


class UpstreamServer(ThreadingHTTPServer):
    request_queue_size = 4 * CLIENTS


def soak() -> Iterator[str]:
    upstream, tickets, texts = UpstreamServer(("127.0.0.1", 0), Upstream), count(), messages()
    threading.Thread(target=upstream.serve_forever, daemon=True).start()
    outcomes, memory = list[str](), []
    with server("--upstream", f"http://127.0.0.1:{upstream.server_port}") as address:
        client, end = Client(address), time.monotonic() + SOAK_SECONDS

        def chat(_: int) -> None:
            while time.monotonic() < end:
                n = next(tickets)
                said = [{"role": "user", "content": texts[n % len(texts)]}]
                body = {"messages": said, "user": str(n), "stream": n % 2 == 0}
                status, answer = client.ask("/v1/chat/completions", body)
                crossed = set(re.findall(r"ticket is (\d+)", answer)) - {str(n)}
                failed = "an error in the stream" if '{"error"' in answer else ""
                outcomes.append("crossed" if crossed else failed or f"status {status}")

        with ThreadPoolExecutor(CLIENTS) as pool:
            chats = pool.map(chat, range(CLIENTS))
            for _ in range(4):
                time.sleep(SOAK_SECONDS / 4)
                metrics = Client(address).ask("/metrics")[1]
                resident = re.search(r"(?m)^process_resident_memory_bytes (.+)", metrics)
                memory.append(f"{float(resident[1]) / 2**20:.0f}")
            list(chats)
    upstream.shutdown()
    yield (
        f"{CLIENTS} clients chatted through the proxy for {SOAK_SECONDS} s: "
        f"{dict(Counter(outcomes))}. Memory after each quarter: {', '.join(memory)} MB."
    )
