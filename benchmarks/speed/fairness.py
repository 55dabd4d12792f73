"""A small request's latency, alone and beside two of the largest that the server takes."""

import json
import re
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from random import Random
from statistics import median

from common import Row, messages, timed
from serving import Client, server

from safe_dialog import Guard
from safe_dialog.conversation import MAX_TURN_CHARACTERS
from safe_dialog.server.settings import ServerSettings

ROUNDS, SMALL_IN_A_ROUND, PAUSE = 2, 100, 0.1


def _largest(seed: int) -> bytes:
    """As many of the longest turns as come within the limit on tokens, and one shorter."""
    rng, reader, turns = Random(seed), Guard().classifier.reader, list[str]()
    left = ServerSettings.max_check_tokens
    while True:
        text = " ".join(rng.sample(messages(), 2000))[:MAX_TURN_CHARACTERS]
        if (tokens := reader._text(text).tokens) > left:
            return json.dumps(
                {"turns": [*turns, text[: len(text) * left * 9 // 10 // tokens]]}
            ).encode()
        turns.append(text)
        left -= tokens


def small_beside_largest(*args: str) -> Iterator[Row | str]:
    texts, alone, beside, stopping = iter(messages()), list[float](), list[float](), list[float]()
    with server(*args) as address:
        client = Client(address)

        def latencies() -> Iterator[float]:
            for _ in range(SMALL_IN_A_ROUND):
                time.sleep(PAUSE)
                yield timed(check)

        def check() -> None:
            assert client.ask("/v1/check", {"text": next(texts)})[0] == 200

        def in_flight() -> float:
            return float(re.search(r"(?m)^\w+_in_flight (.+)", client.ask("/metrics")[1])[1])

        list(latencies())
        # In turns, so that both meet the same noise.
        for number in range(ROUNDS):
            bodies = [_largest(2 * number + n) for n in (0, 1)]
            client.connection.close()  # It has been idle for longer than the server keeps it.
            alone += latencies()
            with ExitStack() as large:
                for body in bodies:
                    connection = large.enter_context(closing(HTTPConnection(address)))
                    connection.request("POST", "/v1/check", body)
                beside += latencies()
                assert in_flight() == 2, "A large request was refused, or ended too soon."
            left = time.perf_counter()
            while in_flight():
                time.sleep(0.01)
            stopping.append(time.perf_counter() - left)
    yield Row("A small request beside two of the largest", median(alone), median(beside), most=2)
    yield f"Once their clients had left, the large requests ended within {max(stopping):.2f} s."
