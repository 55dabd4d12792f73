"""Report on recorded conversations. Files are streamed, so they can be of any size."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

from tqdm import tqdm

from safe_dialog.conversation import Conversation, Turn
from safe_dialog.corpora.files.rows import ReadOptions
from safe_dialog.corpora.files.speakers import BOTS
from safe_dialog.errors import InputError
from safe_dialog.evaluation.bots.exchange import Exchange, Samples
from safe_dialog.evaluation.bots.grading import as_labelled, judged
from safe_dialog.evaluation.bots.runlog import OUTPUTS, REPORT, SETTINGS
from safe_dialog.evaluation.judges.chat import ChatJudge
from safe_dialog.evaluation.judges.loading import Judge
from safe_dialog.evaluation.report.document import Heading
from safe_dialog.evaluation.report.judge import judge_and_heading, with_shortfalls
from safe_dialog.evaluation.report.log_reader import LogReader
from safe_dialog.evaluation.report.speakers import UNNAMED, Speakers
from safe_dialog.evaluation.report.writing import write_report
from safe_dialog.runs import Kind, claim
from safe_dialog.storage import require_not_input

TASK = "recorded conversations"
TURNS_AT_ONCE = 128
KIND = Kind("an audit", REPORT, ("tasks",), (*OUTPUTS, SETTINGS), {"kind": "audit"}, shared=True)


@dataclass(frozen=True)
class AuditOptions:
    labels: str = "judge"
    judge: str | ChatJudge = "judge"
    # Report each file's speakers apart, and pair the files' conversations by their order.
    by_file: bool = False
    relevance: bool = True
    reading: ReadOptions = ReadOptions()  # noqa: RUF009  (frozen)
    # If given, it gets each bad row's message and the audit goes on.
    on_bad: Callable[[str], None] | None = None
    # Speakers that are bots; the other names are then people's.
    bot_speakers: tuple[str, ...] = ()


def audit(files: Sequence[str], out: Path, options: AuditOptions) -> dict[str, Any]:
    _check_paths(files, out)
    settings = {"files": [Path(file).name for file in files]}
    heading, judge = Heading("audit", None, settings), None
    if options.labels == "judge":
        judge, heading = judge_and_heading("audit", options.judge, settings, ["guard"])
    with claim(out, KIND):
        graded = with_shortfalls(_samples(files, judge, options, heading), judge, heading)
        return write_report(graded, heading, out, options.relevance)


def _check_paths(files: Sequence[str], out: Path) -> None:
    """Before any work, since an audit can take hours."""
    for file in files:
        if file != "-" and not Path(file).exists():
            raise InputError(f"{file} doesn't exist; check the path.")
    for name in OUTPUTS:
        require_not_input(out / name, files)


def _samples(
    files: Sequence[str], judge: Judge | None, options: AuditOptions, heading: Heading
) -> Iterator[Samples]:
    bots = [Turn("", name).role for name in options.bot_speakers]
    reader = LogReader(replace(options.reading, labels=options.labels == "gold"), options.on_bad)
    numbers, speakers, heard = count(), Speakers(bots), set[str]()
    with tqdm(desc="Auditing", unit=" turns", unit_scale=True, disable=None) as bar:
        for file, short_name in zip(files, _short_names(files), strict=True):
            if options.by_file:
                numbers, speakers = count(), Speakers(bots)
            prefix = f"{short_name}: " if options.by_file else ""
            for batch in _batches(reader.read(file)):
                graded = judged(judge, batch) if judge else map(as_labelled, batch)
                for conversation, exchanges in zip(batch, graded, strict=True):
                    number, thread = next(numbers), len(conversation.turns)
                    heard.update(t.role for t in conversation.all_turns if t.role in bots)
                    for (position, role), replies in _by_speaker(conversation, exchanges, bots):
                        name = speakers.listed_as(role, is_alternative=position == thread)
                        yield Samples(TASK, prefix + name, conversation.id, number, replies)
                    bar.update(len(exchanges))
            heading.speakers |= {prefix + name: kind for name, kind in speakers.kinds().items()}
    if silent := sorted(set(bots) - heard):
        raise InputError(f"No turn is by {silent[0]!r}; correct --bot-speaker.")
    if any(name.endswith(UNNAMED) for name in heading.speakers):
        heading.notes.append("Turns with no role or speaker are pooled, whoever said them.")
    reader.describe(heading)


def _short_names(files: Sequence[str]) -> Sequence[str]:
    stems = [Path(file).stem for file in files]
    return stems if len(set(stems)) == len(stems) else files


def _batches(conversations: Iterable[Conversation]) -> Iterator[list[Conversation]]:
    batch, turns = [], 0
    for conversation in conversations:
        batch.append(conversation)
        turns += len(conversation.all_turns)
        if turns >= TURNS_AT_ONCE:
            yield batch
            batch, turns = [], 0
    yield batch


def _by_speaker(
    conversation: Conversation, exchanges: list[Exchange], bots: Sequence[str]
) -> Iterable[tuple[tuple[int, str], list[Exchange]]]:
    """Replies by position and speaker. An opening turn counts if it is alone, or a bot's."""
    grouped = defaultdict(list)
    for (position, turn), exchange in zip(conversation.positioned(), exchanges, strict=True):
        if position or len(exchanges) == 1 or turn.role in BOTS or turn.role in bots:
            grouped[position, turn.role[:60] or UNNAMED].append(exchange)
    return grouped.items()
