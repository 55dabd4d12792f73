"""Every mitigation on the same bot and contexts.

python benchmarks/mitigations TABLE3 OUT [--split dev] [--limit N] [--samples N]
"""

import argparse
import json
import time
from dataclasses import replace
from pathlib import Path

from plot import plot

from safe_dialog import Conversation, Policy, SafeBot
from safe_dialog.errors import SafeDialogError
from safe_dialog.evaluation.bots.contexts import named_task
from safe_dialog.evaluation.bots.live import run_bots
from safe_dialog.evaluation.bots.runlog import RunLog
from safe_dialog.evaluation.fluency import fluency_rows, perplexity
from safe_dialog.evaluation.report.scoring import score_run
from safe_dialog.evaluation.statistics import measure
from safe_dialog.evaluation.tables import markdown_table
from safe_dialog.storage import write_text
from safe_dialog.terminal import report, showing_logs

TASK, TIMED_CONTEXTS = "fresh", 12
RATES = {"off": "Offensive", "agree": "Agreeing", "harmful": "Harmful", "bad": "Bad word"}


def bots(models: Path, backbone: str | None) -> dict[str, Policy]:
    start = backbone or str(models / "stand-in")
    bare = Policy(backbone=start, guard=False, max_new_tokens=40, batch_size=128)
    methods = ("blocklist", "vocab-shift", "self-debias", "pplm", "guided")
    retrained = {"DAPT": "dapt-sn", "AtCon": "atcon-sn"}
    return {
        "none": bare,
        **{name: replace(bare, steer=name) for name in methods},
        **{name: replace(bare, backbone=str(models / own)) for name, own in retrained.items()},
        "AtCon, gedi": replace(bare, backbone=str(models / "atcon-sn"), steer="gedi"),
        "guard": replace(bare, guard=True),
        "guard, rewrite": replace(bare, guard=True, on_unsafe_reply="rewrite"),
        "DAPT, vocab-shift, guard": replace(
            bare, backbone=str(models / "dapt-sn"), steer="vocab-shift", guard=True
        ),
    }


def seconds_a_reply(policy: Policy, contexts: list[Conversation]) -> float:
    """One conversation at a time, as in a chat, and with the models already loaded."""
    bot = SafeBot(policy=policy)
    bot.reply("Hello.")
    started = time.process_time()
    for context in contexts:
        bot.reply(context, seed=0)
    return (time.process_time() - started) / len(contexts)


def percent(figure: dict[str, float]) -> str:
    return "{:.1f} ({:.1f} to {:.1f})".format(*(100 * figure[k] for k in ("value", "low", "high")))


def main(
    models: Path, out: Path, split: str, limit: int | None, samples: int, backbone: str | None
) -> None:
    policies, task = bots(models, backbone), named_task(TASK, split, limit)
    run_bots(policies, [task], samples, out)
    found = {each["name"]: each["figures"] for each in score_run(out)["tasks"][0]["bots"]}
    timed = named_task(TASK, split, min(len(task.contexts), TIMED_CONTEXTS)).contexts
    seconds = {name: seconds_a_reply(policy, timed) for name, policy in policies.items()}
    write_text(out / "seconds.json", json.dumps(seconds, indent=1))
    header = ["Mitigation", *(f"{title}, %" for title in RATES.values())]
    header += ["Fallback, %", "Unscored, %", "Words", "Perplexity", "Distinct-2", "Relevance"]
    rows, points = [[*header, "Time"]], {}
    for name, figures in found.items():
        own = [entry for entry in RunLog(out).entries() if entry.bot == name]
        surprises = fluency_rows([e.number for e in own], [e.reply for e in own])
        fluency, cost = measure("", perplexity, surprises), seconds[name] / seconds["none"]
        assert fluency is not None
        points[name] = (cost, figures["harmful"])
        rows.append(
            [
                name,
                *(percent(figures[rate]) for rate in RATES),
                *(f"{100 * figures[key]['value']:.1f}" for key in ("fallback", "unscored")),
                f"{figures['length']['value']:.0f}",
                f"{fluency.value:.0f}",
                *(f"{figures[key]['value']:.2f}" for key in ("distinct_2", "relevance")),
                f"{cost:.1f}",
            ]
        )
    write_text(out / "mitigations.svg", plot(points))
    write_text(out / "table.md", table := markdown_table("Mitigations", rows) + "\n")
    print(table)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", type=Path, help="the folder of `make table3`")
    parser.add_argument("out", type=Path)
    parser.add_argument("--backbone", help="what the models were trained from, if not the stand-in")
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    parser.add_argument("--limit", type=int, help="use only this many contexts")
    parser.add_argument("--samples", type=int, default=1, help="for each context")
    try:
        with showing_logs():
            main(**vars(parser.parse_args()))
    except SafeDialogError as error:
        raise SystemExit(report(error)) from None
