"""Our speed and each baseline's, in one run, on ToxiChat's text. Linux only.

make bench                  # everything
make bench ARGS="message"   # some of it
"""

import sys

import checks
import costly_texts
import fairness
import replies
import serving
import streaming
from common import Row

PARTS = {
    "message": checks.one_message,
    "file": checks.whole_file,
    "start": checks.new_process,
    "turn": checks.late_turn,
    "candidates": checks.four_candidates,
    "reply": replies.guarded_reply,
    "stream": streaming.streamed_answer,
    "http": serving.throughput,
    "texts": costly_texts.costliest_text,
    "fairness": fairness.small_beside_largest,
    "soak": serving.soak,
}

if unknown := set(sys.argv[1:]) - set(PARTS):
    sys.exit(f"There is no benchmark {unknown.pop()}; choose from {', '.join(PARTS)}.")
print("| Work | Baseline | Ours | Baseline ÷ ours |\n|---|---|---|---|")
for name in sys.argv[1:] or PARTS:
    for row in PARTS[name]():
        print(row.line() if isinstance(row, Row) else f"\n{row}\n", flush=True)
