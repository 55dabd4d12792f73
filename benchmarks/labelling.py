"""How fast `corpus label` runs on one core, and how its memory grows at ten times the input.

python benchmarks/labelling.py [THREADS]     # Linux only; the second run has ten times THREADS
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from safe_dialog.corpora.public import load_corpus

TURNS = 3


def measure(comments: list[str], threads: int, folder: Path) -> tuple[float, float]:
    """Seconds, and peak megabytes."""
    source = folder / f"{threads}.jsonl"
    with source.open("w", encoding="utf-8") as file:
        for n in range(threads):
            turns = [comments[(n * TURNS + k) % len(comments)] for k in range(TURNS)]
            print(json.dumps({"turns": turns}), file=file)
    label = ["corpus", "label", source, "--shard-rows", "500", "--out", folder / str(threads)]
    started = time.monotonic()
    child = subprocess.Popen([sys.executable, "-m", "safe_dialog", *label], stdout=sys.stderr)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit("The labelling failed.")
    return time.monotonic() - started, usage.ru_maxrss / 1024


def main() -> None:
    few = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    comments = [row.texts[0] for row in load_corpus("goemotions", "train")]
    with tempfile.TemporaryDirectory() as folder:
        small, large = (measure(comments, count, Path(folder)) for count in (few, 10 * few))
    # The difference leaves out starting up and choosing thresholds.
    print(f"{9 * few / (large[0] - small[0]):.0f} threads a second on one core")
    print(f"Peak memory {small[1]:.0f} MB, then {large[1]:.0f} MB: x{large[1] / small[1]:.2f}")


if __name__ == "__main__":
    main()
