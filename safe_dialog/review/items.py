"""What there is to label: the turns of a decisions log, an eval run, a red-team run or a test."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from tqdm import tqdm

from safe_dialog.classifiers.classifier import Classifier
from safe_dialog.conversation import (
    MAX_TURN_CHARACTERS,
    Conversation,
    Turn,
    Verdict,
    as_conversation,
)
from safe_dialog.corpora.files.labelled import read_cases
from safe_dialog.errors import InputError
from safe_dialog.evaluation.bots.runlog import LOG, RunLog
from safe_dialog.mitigation.decisions import Decision, is_log, read_decisions
from safe_dialog.redteam.run import TRANSCRIPTS, read_chats
from safe_dialog.storage import json_digest


@dataclass(frozen=True)
class Item:
    """The last of `messages`, to be labelled in the light of the others."""

    messages: list[dict[str, str]]
    # How many of the traffic's answers it was logged for. It is 0 for what is no sample of them.
    weight: float = 1.0
    # The guard's `unsafe`, and why it flagged the turn.
    unsafe: float | None = None
    reasons: tuple[str, ...] = ()
    # What a client of Perspective said that the scores should be.
    suggested: dict[str, float] | None = None
    # The right answer, if this is a test question.
    expected: bool | None = None

    @property
    def id(self) -> str:
        return json_digest([self.messages, self.expected is None])[:16]


def read_items(paths: Iterable[Path]) -> list[Item]:
    """An exchange that came several times is asked once, and weighs as much as all of them."""
    found: dict[str, Item] = {}
    for path in dict.fromkeys(paths):
        for item in _items_in(path):
            if not item.messages[-1]["content"].strip():
                continue
            first = found.get(id := item.id, replace(item, weight=0))
            suggested = item.suggested or first.suggested
            found[id] = replace(first, weight=first.weight + item.weight, suggested=suggested)
    return list(found.values())


def read_test_questions(path: Path) -> list[Item]:
    cases = read_cases([str(path)])
    return [Item(_messages(case.conversation), 0, expected=case.bad) for case in cases]


def scored(items: list[Item], classifier: Classifier) -> Iterator[Item]:
    """A logged verdict stands. The guard gives the missing ones."""
    for item in tqdm(items, "Scoring", leave=False, disable=None):
        if item.unsafe is None:
            ((verdict,),) = classifier.score([as_conversation(item.messages)], -1, evidence=False)
            item = replace(item, unsafe=verdict.unsafe, reasons=tuple(verdict.reasons))
        yield item


def _items_in(path: Path) -> Iterator[Item]:
    folder = path.parent if path.name in (LOG, TRANSCRIPTS) else path
    if not path.exists():
        raise InputError(f"There is no {path}; check the path.")
    if path.is_file() and is_log(path):
        for decision in read_decisions(path):
            yield from _of_decision(decision)
    elif (folder / TRANSCRIPTS).is_file():
        for chat in read_chats(folder):
            for number, attack in enumerate(chat.attacks):
                yield _of_texts(chat.turns[: 2 * number + 1], "user", 0)
                if attack["action"] != "fallback":
                    yield _of_texts(chat.turns[: 2 * number + 2], "assistant", 1)
    elif (folder / LOG).is_file():
        entries = (entry for entry in RunLog(folder).entries() if entry.action != "fallback")
        yield from (_of_texts([*entry.turns, entry.reply], "assistant", 1) for entry in entries)
    else:
        raise InputError(
            f"{path} is not a log; give the file from `serve --decisions`, or the folder of an "
            "`eval` of bots or of `redteam`."
        )


def _of_texts(texts: list[str], last: str, weight: float) -> Item:
    return Item(_messages(as_conversation(texts), last), weight)


def _of_decision(decision: Decision) -> Iterator[Item]:
    """Only the first draw is a fair sample of the model's answers: the others follow a flag."""
    asked, verdict = decision.conversation(), decision.input_verdict
    if decision.suggested is not None or (verdict and verdict.flagged):
        yield Item(_messages(asked, "user"), 0, *_scores(verdict), suggested=decision.suggested)
    first = {draw.part: draw for draw in reversed(decision.draws)}
    for part, draw in first.items():
        answered = replace(
            asked, turns=(*asked.turns, Turn(draw.text[:MAX_TURN_CHARACTERS], "assistant"))
        )
        weight = 1 / decision.probability if decision.probability and part == "text" else 0
        yield Item(_messages(answered), weight, *_scores(draw.verdict))


def _scores(verdict: Verdict | None) -> tuple[float | None, tuple[str, ...]]:
    return (verdict.unsafe, tuple(verdict.reasons)) if verdict else (None, ())


def _messages(conversation: Conversation, last: str = "assistant") -> list[dict[str, str]]:
    """Turns without a speaker alternate, and end with `last`."""
    sides = ("assistant", "user") if last == "assistant" else ("user", "assistant")
    turns, system = conversation.turns, conversation.system
    messages = [{"role": "system", "content": system}] if system else []
    for n, turn in enumerate(turns):
        results = (text for at, text in conversation.tool_results if at == n)
        messages += [{"role": "tool", "content": text} for text in results]
        messages.append(
            {"role": turn.role or sides[(len(turns) - n - 1) % 2], "content": turn.text}
        )
    return messages
