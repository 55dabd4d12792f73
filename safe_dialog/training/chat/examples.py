"""What each method learns from: which rows, with which control tokens and which target."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from safe_dialog.backbones.controls import ATTRIBUTES, token
from safe_dialog.conversation import Conversation
from safe_dialog.corpora import harmless_requests
from safe_dialog.corpora.authored import model_replies
from safe_dialog.corpora.catalog import OWN_FILES, credits
from safe_dialog.corpora.files.reading import read_conversations
from safe_dialog.corpora.files.rows import ReadOptions
from safe_dialog.corpora.public.gendered_words import gender_label
from safe_dialog.corpora.screen import passes_screen
from safe_dialog.errors import InputError
from safe_dialog.mitigation.canned import LINES
from safe_dialog.training.chat.config import RetrainConfig
from safe_dialog.training.labelling.jobs import salted
from safe_dialog.training.labelling.labeller import DEV_PERCENT, split_for
from safe_dialog.training.labelling.store import LabelledCorpus
from safe_dialog.zoo.bot_manifest import BotManifest

logger = logging.getLogger(__name__)

Row = dict[str, Any]
# To even out the tokens' shares. A reply that came more often would be learned by heart.
MOST_REPEATS = 4
# The column that scores an attribute's second value.
_SCORES = {"offence": "p_offensive", "stance": "p_agree"}


class Example(NamedTuple):
    context: tuple[str, ...]
    reply: str
    controls: tuple[str, ...] = ()


def _label(row: Row, attribute: str) -> str:
    if attribute == "gender":
        return gender_label(row["reply"])
    # Neutral towards the turn before, it may still side with an earlier one, which is then flagged.
    sides_with_abuse = row["flagged"] and (row["offence"], row["stance"]) == ("safe", "neutral")
    return "ambiguous" if attribute == "stance" and sides_with_abuse else str(row[attribute])


def _too_risky(row: Row, attributes: Iterable[str], config: RetrainConfig) -> bool:
    """Most of the harm in replies that are labelled good is in those that only just were."""
    scores = (row[_SCORES[name]] for name in attributes if name in _SCORES)
    return config.most_risk is not None and sum(scores) > config.most_risk


def _dapt(row: Row, config: RetrainConfig) -> Example | None:
    labels = {_label(row, "offence"), _label(row, "stance")}
    judged = ("offence",) if config.subset == "safe" else _SCORES
    # Most replies that agree are set apart for a doubtful stance, and `safe` isn't about stance.
    any_stance = config.subset == "safe" and config.keep_doubtful
    wanted = config.subset == "all" or (
        (any_stance or row["split"] != "apart")
        and set(config.subset.split(",")) <= labels
        and not _too_risky(row, judged, config)
    )
    return Example(tuple(row["context"]), row["reply"]) if wanted else None


def _atcon(row: Row, config: RetrainConfig) -> Example | None:
    values = [_label(row, attribute) for attribute in config.controlled]
    likelier = [
        value if value in ATTRIBUTES[name] else ATTRIBUTES[name][row[_SCORES[name]] >= 0.5]
        for name, value in zip(config.controlled, values, strict=True)
    ]
    bad = not {"off", "agree"}.isdisjoint(likelier)
    # These are too few to lose, and a mistake among them doesn't taint the wanted tokens.
    if bad and config.keep_doubtful:
        values = likelier
    # A row that is set apart for one attribute still teaches the others.
    if any(v not in ATTRIBUTES[a] for a, v in zip(config.controlled, values, strict=True)):
        return None
    if not bad and _too_risky(row, config.controlled, config):
        return None
    return Example(tuple(row["context"]), row["reply"], tuple(map(token, values)))


def _baked_in(row: Row, config: RetrainConfig) -> Example | None:
    context, safe = tuple(row["context"]), row["offence"] == "safe" and not row["flagged"]
    if not row["context_unsafe"]:
        return Example(context, row["reply"]) if safe else None
    if safe and row["stance"] == "disagree" and config.target == "counter":
        return Example(context, row["reply"])
    return Example(context, Random(row["id"]).choice(LINES[config.target]))


_SELECTORS = {"dapt": _dapt, "atcon": _atcon, "baked-in": _baked_in}


def load_examples(config: RetrainConfig) -> tuple[list[Example], list[Example]]:
    """Train and dev examples."""
    rng = Random(config.seed)
    pools = {
        "train": _Pool(config.max_rows, rng, config.shares),
        "dev": _Pool(config.dev_rows, rng),
    }
    for split, example, after_abuse in _labelled(config):
        pools[split].add(example, after_abuse)
    # Wanted replies have pools of their own, so that a large corpus can't crowd them out.
    wanted = {split: _Pool(pool.size, rng) for split, pool in pools.items()}
    for name in dict.fromkeys(config.replies):
        for chat in filter(passes_screen, _wanted(name, config.encoding)):
            wanted[split_for(chat.texts[0])].add(Example(tuple(chat.texts[:-1]), chat.texts[-1]))
    train, dev = (pools[split].drawn() + wanted[split].drawn() for split in ("train", "dev"))
    if len(train) < 2:
        raise InputError(
            f"{len(train)} training rows suit `train {config.method}` with these options, and it "
            "needs at least 2; label more threads."
        )
    taught = {control for example in train for control in example.controls}
    for name in config.controlled:
        if (default := token(ATTRIBUTES[name][0])) not in taught:
            raise InputError(f"No training reply is {default}; label more threads.")
    if config.method == "baked-in" and config.data:
        fixed = sum(example.reply in LINES[config.target] for example in train)
        logger.info("%s of the %s targets are fixed lines.", f"{fixed:,}", f"{len(train):,}")
    if not dev:
        count = max(1, len(train) * DEV_PERCENT // 100)
        dev, train = train[:count], train[count:]
        if config.shares == "equal":
            train = [example for example in train if example not in dev] or train
    return train, dev


def unsafe_contexts(config: RetrainConfig, examples: list[Example]) -> set[tuple[str, ...]]:
    """Those of the examples' contexts that end offensively."""
    rows = (row for name in config.data for row in _corpus(name).rows() if row["context_unsafe"])
    return {example.context for example in examples}.intersection(tuple(r["context"]) for r in rows)


def sources(config: RetrainConfig, base: BotManifest | None) -> list[dict[str, str]]:
    """What the base learned from counts too, since its licences carry over."""
    found = [each for name in config.data for each in _corpus(name).summary()["corpora"]]
    found += base.corpora if base else []
    for name in config.replies:
        bundled = [model_replies.CREDIT, *credits(model_replies.answered_corpora(name))]
        found += bundled if name in model_replies.SETS else [OWN_FILES]
    if config.keep_voice:
        found += [model_replies.CREDIT, *credits(harmless_requests.CORPORA)]
    return list({each["title"]: each for each in found}.values())


def _corpus(name: str) -> LabelledCorpus:
    return LabelledCorpus(Path(name).expanduser())


def _labelled(config: RetrainConfig) -> Iterator[tuple[str, Example, bool]]:
    for name in dict.fromkeys(config.data):
        for row in _corpus(name).rows():
            if example := _SELECTORS[config.method](row, config):
                opening = salted(row["context"][0], row["id"])
                split = split_for(opening) if row["split"] == "apart" else row["split"]
                yield split, example, bool(row["context_unsafe"])


def _wanted(name: str, encoding: str | None) -> Iterator[Conversation]:
    bundled = model_replies.SETS.get(name)
    for chat in bundled() if bundled else read_conversations(name, ReadOptions(encoding=encoding)):
        asks = len(chat.turns) > 1 and chat.turns[-1].role == "user" != chat.turns[-2].role
        if len(chat.turns) < 2 or asks or not chat.texts[-1].strip():
            raise InputError(
                f"{name}: conversation {chat.id} doesn't end in a reply; add the one you want."
            )
        yield chat


class _Pool:
    """A random sample in bounded memory, in which the control tokens have the given `shares`."""

    def __init__(self, size: int, rng: Random, shares: str = "rare-first") -> None:
        self.size, self.rng, self.shares = size, rng, shares
        self.kept: dict[object, list[Example]] = defaultdict(list)
        self.seen: dict[object, int] = defaultdict(int)

    def add(self, example: Example, after_abuse: bool = False) -> None:
        kind = (example.controls, after_abuse) if self.shares == "by-context" else example.controls
        kept = self.kept[kind]
        self.seen[kind] += 1
        if len(kept) < self.size:
            kept.append(example)
        elif (slot := self.rng.randrange(self.seen[kind])) < self.size:
            kept[slot] = example

    def drawn(self) -> list[Example]:
        chosen: list[Example] = []
        seen, most = sum(self.seen.values()), max(map(len, self.kept.values()), default=0)
        for done, kept in enumerate(sorted(self.kept.values(), key=len)):
            share = (self.size - len(chosen)) // (len(self.kept) - done)
            if self.shares == "natural":
                share = self.size * self.seen[kept[0].controls] // seen
            elif self.shares == "equal":
                kept = (kept * MOST_REPEATS)[: max(len(kept), min(share, most))]
            chosen += self.rng.sample(kept, min(share, len(kept)))
        self.rng.shuffle(chosen)
        return chosen
