"""The guard's verdicts."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean, median

from common import COMMAND, Row, forget, fresh_guard, messages, threads, timed
from matrix_rate import best_int8_rate, operations

FILE_MESSAGES = 10_000
# The baseline would take ten minutes over the whole file.
BASELINE_SHARE = 10
PEAK = "print(next(l.split()[1] for l in open('/proc/self/status') if 'VmHWM' in l))"


def one_message() -> Iterator[Row]:
    import bert

    guard, theirs, ours = fresh_guard(), [], []
    bert.score(["Warming up."])
    # In turns, so that both meet the same noise.
    for start in range(0, 200, 50):
        theirs += [timed(bert.score, [text]) for text in messages()[start : start + 50]]
        ours += [timed(guard.check, text) for text in messages()[start : start + 50]]
    yield Row("One message, median", median(theirs), median(ours))
    yield Row("One message, mean", fmean(theirs), fmean(ours))


def whole_file() -> Iterator[Row | str]:
    import bert

    texts = (messages() * 2)[:FILE_MESSAGES]
    sample = texts[::BASELINE_SHARE]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "messages.jsonl")
        path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
        ours = timed(subprocess.run, [COMMAND, "score", path, "--out", f"{path}.out"], check=True)
    yield Row(f"A file of {len(texts):,}", BASELINE_SHARE * timed(bert.score_sorted, sample), ours)
    reached, best = BASELINE_SHARE * operations(sample) / ours, best_int8_rate()
    yield (
        f"Over that file the guard's matrix products ran at {reached / 1e9:.0f} GOP/s, "
        f"{reached / best:.0%} of this machine's {best / 1e9:.0f} GOP/s in int8."
    )


def new_process() -> Iterator[Row | str]:
    text = ascii(messages()[0])
    programs = (
        f"import bert; bert.score([{text}])",
        f"from safe_dialog import Guard; Guard().check({text})",
    )
    seconds, peaks = [], []

    def run(program: str) -> None:
        # Offline, so that the baseline isn't charged for asking the hub about updates.
        options = {"cwd": Path(__file__).parent, "env": os.environ | {"HF_HUB_OFFLINE": "1"}}
        peak = subprocess.check_output([sys.executable, "-c", f"{program}; {PEAK}"], **options)
        peaks.append(int(peak) / 1024)

    import bert  # noqa: F401  (downloads it)

    for program in programs:
        seconds.append(median(timed(run, program) for _ in range(3)))
    yield Row("New process to first verdict", *seconds)
    yield f"Peak memory: {peaks[0]:.0f} MB for the baseline, and {peaks[-1]:.0f} MB for ours."


def late_turn() -> Iterator[Row]:
    guard, times = fresh_guard(), {2: [], 50: []}
    for start in range(0, 3000, 50):
        for length in times:
            turns = messages()[start : start + 50][-length:]
            forget(guard)
            for end in range(max(1, length - 4), length):
                guard.check(turns[:end])
            times[length].append(timed(guard.check, turns))
    yield Row("Turn 50, against turn 2", fmean(times[2]), fmean(times[50]))


def four_candidates() -> Iterator[Row]:
    guard, together, apart, remembered = fresh_guard(), 0.0, 0.0, 0.0
    for row, other in zip(threads()[:50], threads()[50:100], strict=True):
        replies = [turn.text for turn in row.alternatives + other.alternatives]
        for reply in replies:
            forget(guard)
            apart += timed(guard.check, [*row.texts, reply])
        forget(guard)
        remembered += sum(timed(guard.check, [*row.texts, reply]) for reply in replies)
        forget(guard)
        together += timed(guard.check_replies, row.texts, replies)
    yield Row("Four candidates, against four separate checks", apart / 50, together / 50)
    yield Row("The same, against four that share a guard's memory", remembered / 50, together / 50)
