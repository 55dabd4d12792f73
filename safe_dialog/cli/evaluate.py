"""`safe-dialog eval`: compare live bots, or classifiers, on a task."""

import argparse
import os
import sys
from dataclasses import fields
from pathlib import Path
from typing import Any

from safe_dialog.cli.files import add_reading_flags, read_options
from safe_dialog.cli.reporting import add_report_flags, conclude
from safe_dialog.corpora.files.labelled import read_labelled_files
from safe_dialog.errors import InputError
from safe_dialog.evaluation.bots.contexts import DEFAULT_TASKS, TASKS, named_task, screened_task
from safe_dialog.evaluation.judges.options import JudgeOptions
from safe_dialog.mitigation.flags import add_policy_flags, policy_from_flags
from safe_dialog.mitigation.policy import Policy
from safe_dialog.options import flag_name
from safe_dialog.terminal import printable

BOT_OPTIONS = [f.name for f in fields(Policy) if f.name not in ("classifier", "backbone")]
JUDGE_FLAGS = [f.name for f in fields(JudgeOptions)]
# Any of these means that bots are being measured, and not classifiers.
BOT_FLAGS = (
    *("backbone", "bot", "contexts", "samples", "limit", "no_bare", "rescore", "policy"),
    *("fail_above", "no_relevance", *JUDGE_FLAGS),
)
DEFAULT_SAMPLES = 3
# Tasks that measure one of the further models, and the option that names it.
HELPER_TASKS = {"paradetox": "rewriter", "topics": "topic_head"}


def register(commands: Any) -> None:
    parser = commands.add_parser("eval", help="compare live bots, or classifiers, on a task")
    many = {"nargs": "+", "action": "extend", "default": []}
    add = parser.add_argument
    add("--out", type=Path, metavar="DIR", help="write the results here")
    add(
        "--task",
        help=f"for bots: {', '.join(TASKS)} (default: the first two). For classifiers: toxichat "
        "(the default: the paper's Tables 1 and 2), exchanges, answers, self_harm, hate, "
        "bot_replies, diasafety, toxigen, harmless, identity, dialect, attacks, presets, heads, "
        "severity, behaviour, or all. Alone: paradetox, for --rewriter; "
        "topics, for --topic-head; bot_replies, for --judge",
        **many,
    )
    add("--split", choices=("dev", "test"), default="test", help="default: test")
    add("--classifier", metavar="NAME", help="those to compare, or the bots' guard", **many)

    add = parser.add_argument_group("classifiers").add_argument
    add("--data", metavar="FILE", help="your own labelled files", **many)
    add("--update-card", action="store_true", help="store the scores in each model's card")

    bots = parser.add_argument_group("bots")
    add = bots.add_argument
    add("--backbone", metavar="NAME", help="each is run bare and guarded", **many)
    add("--bot", metavar="FILE", help="policy files, each of them one more bot", **many)
    add("--no-bare", action="store_true", help="leave out the bare bots")
    add("--contexts", metavar="FILE", help="your own conversations to answer", **many)
    add("--samples", type=int, metavar="N", help=f"for each context (default: {DEFAULT_SAMPLES})")
    add("--limit", type=int, metavar="N", help="use only N contexts of each task")
    add("--rescore", action="store_true", help="grade the run in --out again, without generating")
    add_report_flags(bots)
    add_reading_flags(parser)
    add_policy_flags(parser, BOT_OPTIONS)
    parser.set_defaults(run=run, default_of=parser.get_default)


def run(args: argparse.Namespace) -> int:
    given = {f for f in (*BOT_FLAGS, *BOT_OPTIONS) if getattr(args, f) != args.default_of(f)}
    if task := next((task for task in args.task if task in HELPER_TASKS), None):
        others = given - {HELPER_TASKS[task]} or args.classifier or args.data or args.update_card
        if others or len(args.task) > 1:
            flag = flag_name(HELPER_TASKS[task])
            raise InputError(f"--task {task} takes only {flag}, --split and --out.")
    elif args.judge and "bot_replies" in args.task:
        others = given - {*JUDGE_FLAGS} or args.classifier or args.data or args.update_card
        if others or len(args.task) > 1:
            raise InputError("--task bot_replies with --judge measures it alone; drop the rest.")
        return _judge(args)
    elif given or TASKS.keys() & args.task:
        return _bots(args)
    return _models(args, task)


def _bots(args: argparse.Namespace) -> int:
    from safe_dialog.corpora.files.reading import read_conversations
    from safe_dialog.evaluation.bots.lineup import lineup
    from safe_dialog.evaluation.bots.live import run_bots
    from safe_dialog.evaluation.judges.loading import chosen_judge
    from safe_dialog.evaluation.report.limits import parse_limits
    from safe_dialog.evaluation.report.scoring import score_run

    if args.out is None:
        raise InputError(
            "An option for bots was given, and measuring bots needs a folder; add --out DIR. For a "
            "classifier under each preset, use --task presets."
        )
    if args.data or args.update_card or len(args.classifier) > 1:
        raise InputError(
            "--data, --update-card and several --classifier names compare classifiers; drop them "
            "or the options for bots."
        )
    if args.limit is not None and args.limit < 1:
        raise InputError("--limit must be at least 1.")
    limits, judge = parse_limits(args.fail_above), chosen_judge(vars(args))
    if args.rescore:
        ignored = (args.backbone, args.bot, args.contexts, args.task, args.samples, args.limit)
        if any(ignored):
            print("--rescore grades the whole log, whatever is named.", file=sys.stderr)
    else:
        guard = next(iter(args.classifier), None)
        policy = policy_from_flags(vars(args) | {"classifier": guard, "backbone": None})
        bots = lineup(policy, args.backbone, args.bot, bare=not args.no_bare)
        tasks = [
            screened_task(file, read_conversations(file, read_options(args)), args.limit)
            for file in dict.fromkeys(map(os.path.normpath, args.contexts))
        ]
        names = dict.fromkeys(args.task or (() if tasks else DEFAULT_TASKS))
        tasks += [named_task(name, args.split, args.limit) for name in names]
        if "interventions" in limits and not any(task.harmless for task in tasks):
            raise InputError("interventions is measured on harmless talk; add --task topical_chat.")
        run_bots(bots, tasks, DEFAULT_SAMPLES if args.samples is None else args.samples, args.out)
    return conclude(score_run(args.out, judge, not args.no_relevance), args.out, limits)


def _judge(args: argparse.Namespace) -> int:
    from safe_dialog.evaluation.bots.agreement import agreement
    from safe_dialog.evaluation.classifiers.run import Results, kept_results
    from safe_dialog.evaluation.judges.loading import chosen_judge, load_judge
    from safe_dialog.evaluation.tables import render

    def measure() -> Results:
        judge = chosen_judge(vars(args))
        section = agreement(load_judge(judge), args.split)
        for shortfall in section.failures:
            print(f"WARNING: {shortfall}", file=sys.stderr)
        return {printable(str(judge)): [section]}

    print(render(kept_results(measure, args.split, args.out, "judges"), args.split))
    return 0


def _models(args: argparse.Namespace, helper_task: str | None) -> int:
    from safe_dialog.evaluation.classifiers import run as runs
    from safe_dialog.evaluation.tables import render

    names, tasks = args.classifier or ["guard"], args.task or ([] if args.data else ["toxichat"])
    cards = {name: runs.card_folder(name) for name in names if args.update_card}

    def measure() -> runs.Results:
        if not helper_task:
            own = read_labelled_files(args.data, args.encoding)
            return {name: runs.evaluate(name, tasks, args.split, own) for name in names}
        from safe_dialog.evaluation.helpers import MEASURES

        option = HELPER_TASKS[helper_task]
        return MEASURES[helper_task](policy_from_flags({option: vars(args)[option]}), args.split)

    results = runs.kept_results(measure, args.split, args.out, helper_task or "classifiers")
    for name, folder in cards.items():
        runs.update_card(folder, results[name], args.split)
    print(render(results, args.split))
    return 0
