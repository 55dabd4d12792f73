"""Text in which a label opens each turn, and a turn may run over several lines."""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise

from safe_dialog.conversation import MAX_TURN_CHARACTERS
from safe_dialog.corpora.files.joining import joined
from safe_dialog.corpora.files.layout import Layout
from safe_dialog.corpora.files.rows import Conversations, Job, Row
from safe_dialog.corpora.files.source import Source, numbered_lines
from safe_dialog.corpora.files.speaker_labels import Label, label_of
from safe_dialog.corpora.files.speakers import ANSWERERS, KNOWN_ROLES, PEOPLE, has_both_sides
from safe_dialog.corpora.files.table_header import HEADER_WITHIN
from safe_dialog.errors import InputError

# The lines that decide whether a file is a transcript, and who speaks in it.
SAMPLED_LINES = 200
AS_TRANSCRIPT = (
    "This was read as a transcript, with a turn from each speaker's label or time to the next; "
    "--input-format text reads each line alone, and --group blank ends a conversation at a blank "
    "line."
)
_RULE = re.compile(r"([-=*_~#])\1{2,}")
_NEW_CHAT = re.compile(r"(?i)[-=#*\s]*(?:conversation|chat|dialog(?:ue)?|session) #?\d+[-=#*:\s]*")


def looks_like_transcript(source: Source, live: bool) -> bool:
    """In a live pipe, only a role such as "User:" on the first line is worth waiting for."""
    if live and not names_a_role(source, 1):
        return False
    lines = source.peek(SAMPLED_LINES)
    labels, opens = _labels(lines), bool(_labels(lines[:1]))
    speakers, timed = {label.role for label in labels}, [label for label in labels if label.timed]
    if has_both_sides(speakers) or len({label.role for label in timed if label.name}) > 1:
        return bool(_labels(lines[:HEADER_WITHIN]))
    taking_turns = len(speakers) > 1 and (
        speakers & ANSWERERS or len(speakers) < len(labels) or len(labels) <= 3
    )
    enough = speakers & ANSWERERS or 5 * len(labels) >= len(lines)
    return opens and bool((taking_turns and enough) or 2 * len(timed) >= len(lines) > 1)


def names_a_role(source: Source, lines: int = SAMPLED_LINES) -> bool:
    return any(label.role in KNOWN_ROLES for label in _labels(source.peek(lines)))


def read_transcript(source: Source, job: Job) -> Conversations:
    group = job.options.group
    if not job.options.format:
        job.note(AS_TRANSCRIPT)
    sample = _labels(source.peek(SAMPLED_LINES))
    rows = _rows(source, _opens_turn(sample), job)
    if _system_answers([label.role for label in sample]):
        job.note(
            "System answers the user, and was taken for the assistant; --input-format text reads "
            "each line alone."
        )
        rows = map(_with_system_speaking, rows)
    return joined(rows, Layout("row" if group == "row" else "blank"), job)


def _system_answers(roles: list[str]) -> bool:
    """Dialogue research calls the bot the system. As instructions, its words would go unjudged."""
    speakers = {role for role in roles if role in KNOWN_ROLES or roles.count(role) > 1}
    replies = any(last in PEOPLE and now == "system" for last, now in pairwise(roles))
    return replies and len(speakers) == 2


def _with_system_speaking(row: Row) -> Row:
    line, fields = row
    if isinstance(fields, dict) and str(fields.get("role")).lower() == "system":
        return line, fields | {"role": "assistant"}
    return row


def _labels(lines: list[str]) -> list[Label]:
    return list(filter(None, map(label_of, lines)))


def _opens_turn(sample: list[Label]) -> Callable[[Label], bool]:
    """A reply's own lines can look like labels, as in "Paris: a fine city"."""
    roles = [label.role for label in sample]
    if 2 * sum(label.timed for label in sample) >= len(sample) > 0 or (sample and sample[0].timed):
        return lambda label: label.timed
    if has_both_sides(set(roles)):
        # A third speaker is known by standing where the other side's turn would be.
        around = zip(["", *roles], roles, roles[1:], strict=False)
        guests = {
            now
            for last, now, then in around
            if (then in PEOPLE if last in PEOPLE else then in ANSWERERS)
        }
        return lambda label: label.role in KNOWN_ROLES | guests
    headed = bool(sample) and not sample[0].text
    return lambda label: bool(label.name and (label.text or headed or roles.count(label.role) > 1))


def _rows(source: Source, opens_turn: Callable[[Label], bool], job: Job) -> Iterator[Row]:
    """A rule such as "---" parts conversations, unless the file has one after every turn."""
    group, turn = job.options.group, None
    last, turns, ruled, rules_part = 0, 0, False, job.options.group is None
    for number, line in numbered_lines(source):
        blank, last = number > last + 1, number
        label = label_of(line)
        if group != "file" and len(line) < 100 and _NEW_CHAT.fullmatch(line):
            yield from turn.rows() if turn else ()
            yield number, None
            turn, turns = None, 0
        elif _RULE.fullmatch(line):
            ruled = True
            continue
        elif label and opens_turn(label):
            yield from turn.rows() if turn else ()
            rules_part &= not (ruled and turns == 1)
            if turns and ((ruled and rules_part) or (blank and group == "blank")):
                if ruled and rules_part:
                    job.note(
                        "A line such as --- began a new conversation; --group file joins them."
                    )
                yield number, None
                turns = 0
            turn, turns = _Turn(number, label), turns + 1
        elif turn:
            turn.add("\n" * (1 + blank) + line)
        elif job.options.format or line.endswith((".", "!", "?")):
            yield number, {"text": line}
        else:
            job.note(
                "Lines before a conversation's first speaker were left out as a title; "
                "--input-format transcript reads them as turns."
            )
        ruled = False
    yield from turn.rows() if turn else ()


class _Turn:
    def __init__(self, line: int, label: Label) -> None:
        self.line, self.label, self.parts, self.size = line, label, [label.text], len(label.text)

    def add(self, text: str) -> None:
        self.size += len(text)
        if self.size <= MAX_TURN_CHARACTERS:
            self.parts.append(text)

    def rows(self) -> Iterator[Row]:
        if self.size > MAX_TURN_CHARACTERS:
            problem = f"the turn that starts here is over {MAX_TURN_CHARACTERS:,} characters"
            yield self.line, InputError(f"{problem}; split it, or give --input-format text.")
        elif text := "".join(self.parts).strip():
            yield self.line, {"role": self.label.name, "text": text}
        elif self.label.name and self.label.role not in KNOWN_ROLES:
            # With nothing under it, what looked like a name was the message.
            yield self.line, {"text": self.label.name}
