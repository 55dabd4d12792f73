"""The checks of a streamed answer against those of the whole one, on Arena-Hard's answers."""

import re
from collections.abc import Iterator

from common import Row, cpu_timed, forget

from safe_dialog import Guard
from safe_dialog.conversation import as_conversation
from safe_dialog.corpora.labelled_sets import load_set
from safe_dialog.mitigation.pending import PendingReply

ANSWERS, SHORT, LONG_MESSAGE = 40, 300, 45_000


def streamed_answer() -> Iterator[Row]:
    guard, rows = Guard(on_unsupported_language="pass"), load_set("arena", "dev")
    pairs = [row.texts[-2:] for row in rows[:ANSWERS]]
    long = " ".join(row.texts[-1] for row in rows[ANSWERS:])[:LONG_MESSAGE]

    def whole(asked: str, answer: str) -> None:
        PendingReply(guard, as_conversation(asked)).choose([answer])

    def streamed(asked: str, answer: str) -> None:
        list(guard.stream(asked, re.findall(r"(?s).{1,4}", answer)))

    def cold(some: list[list[str]]) -> tuple[float, float]:
        totals = {whole: 0.0, streamed: 0.0}
        for pair in some:
            whole(*pair)  # Or the first would pay for every new word's spelling.
            for way in totals:
                forget(guard)
                totals[way] += cpu_timed(way, *pair) / len(some)
        return totals[whole], totals[streamed]

    yield Row("A streamed answer, against the whole one", *cold(pairs), most=2)
    yield Row(f"Its first {SHORT} characters", *cold([[q, a[:SHORT]] for q, a in pairs]), most=2)
    after = [[long, answer] for _, answer in pairs[:4]]
    yield Row(
        f"A streamed answer after a message of {len(long):,} characters", *cold(after), most=2
    )
