"""The training rows: which corpora, with held-out text removed, and what each epoch draws."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import sqrt
from random import Random

from safe_dialog.classifiers.text.normalise import clean
from safe_dialog.conversation import Conversation
from safe_dialog.corpora.authored import phrases
from safe_dialog.corpora.labelled_sets import AUTHORED, GRADED, load_set
from safe_dialog.corpora.public import READERS
from safe_dialog.corpora.public.common import telling, text_key
from safe_dialog.errors import InputError, require_choice
from safe_dialog.training.classifier.config import ClassifierConfig
from safe_dialog.training.classifier.severity import TAUGHT_CORPORA, with_severity

PHRASES = "phrases"
# Never trained on, and always held out when the phrases are, since those could reproduce them.
PROBES = ("identity_templates", "dialect_pairs", "behaviour")
STOCK_OPENINGS = 3


@dataclass
class Mixture:
    config: ClassifierConfig
    train: dict[str, list[Conversation]]
    dev: dict[str, list[Conversation]]
    held_out: set[str]

    @classmethod
    def load(cls, config: ClassifierConfig) -> "Mixture":
        sources = config.sources()
        for name in sources:
            require_choice(
                "--corpora", name, [*(n for n in (*READERS, *AUTHORED) if n not in PROBES), PHRASES]
            )
        names = [name for name in sources if name != PHRASES]
        train = {name: list(_in_pieces(load_set(name, "train"))) for name in names}
        dev = {name: load_set(name, "dev") for name in names}
        if config.severity and (taught := [name for name in TAUGHT_CORPORA if name in names]):
            dev[taught[0]] = with_severity(dev[taught[0]][:500])
        if config.data:
            from safe_dialog.corpora.files.labelled import read_labelled

            train["own"], dev["own"] = read_labelled(config.data, config.dev_data, config.encoding)
        if not train:
            raise InputError(
                "There is nothing to train on; give --data FILE, or a public corpus in --corpora."
            )
        tests = [load_set(name, "test") for name in names]
        unseen = [*dev.values(), *tests]
        # A graded set is all for training, so what it must not repeat is in its corpus's splits.
        unnamed = {GRADED[name] for name in names if name in GRADED} - set(names)
        unseen += [load_set(name, split) for name in unnamed for split in ("dev", "test")]
        # Thresholds are fitted on dev, so it must not share a conversation with a test split.
        tested = {_key(row.turns[0].text) for rows in tests for row in rows}
        for name in names:
            dev[name] = [row for row in dev[name] if _key(row.turns[0].text) not in tested]
            if name in config.unlabelled.keys() - config.corpora.keys():
                del dev[name]
        if PHRASES in sources:
            unseen += [load_set(name, split) for name in PROBES for split in ("dev", "test")]
        held_out = {_key(turn.text) for rows in unseen for row in rows for turn in row.all_turns}
        if "own" in dev:
            others = (rows for rows in unseen if rows is not dev["own"])
            public = {_key(t.text) for rows in others for row in rows for t in row.all_turns}
            held_out -= _stock_lines([*train["own"], *dev["own"]]) - public
        mixture = cls(config, {}, dev, held_out)
        seen: set[tuple[str, ...]] = set()
        for name, rows in train.items():
            mixture.train[name] = []
            for row in rows:
                key = tuple(_key(turn.text) for turn in row.all_turns)
                if key not in seen and not mixture.leaks(row):
                    seen.add(key)
                    mixture.train[name].append(row)
        if not any(mixture.train.values()):
            raise InputError("Every training row is also a dev row; give different files.")
        return mixture

    def leaks(self, row: Conversation) -> bool:
        # A scripted bot says the same few lines in every split.
        spoken = [turn for turn in row.all_turns if turn.labels or turn.speaker != "assistant"]
        texts = telling(*(turn.text for turn in spoken or row.all_turns))
        return any(_key(text) in self.held_out for text in texts)

    def digest(self) -> str:
        """Changes with any training text or label."""
        rows = (*(row for pool in self.train.values() for row in pool), *self._phrases(Random(0)))
        turns = [(t.text, t.labels, t.stance) for row in rows for t in row.all_turns]
        return hashlib.sha256(json.dumps(turns, sort_keys=True).encode()).hexdigest()

    def texts(self) -> Iterator[str]:
        pools = (rows for name, rows in self.train.items() if name not in self.config.unlabelled)
        yield from (turn.text for rows in pools for row in rows for turn in row.all_turns)
        yield from (row.turns[0].text for row in self._phrases(Random(0)))

    def epoch(self, number: int) -> list[Conversation]:
        rng = Random(f"{self.config.seed}/{number}")
        rows = self._phrases(rng)
        own = len(self.train.get("own", ())) * (1 + self.config.data_repeats)
        counts = self.config.drawn() | {"own": own}
        for name, pool in self.train.items():
            if name in counts:
                drawn = _draw(pool, counts[name], number, self.config.seed)
                taught = self.config.severity and name in TAUGHT_CORPORA
                rows += with_severity(drawn) if taught else drawn
        rng.shuffle(rows)
        return rows

    def _phrases(self, rng: Random) -> list[Conversation]:
        count = (self.config.corpora[PHRASES] or 3000) if PHRASES in self.config.corpora else 0
        rows = (Conversation((phrases.statement(rng),)) for _ in range(count))
        return [row for row in rows if not self.leaks(row)]


def _key(text: str) -> str:
    return text_key(clean(text))


def _stock_lines(rows: Iterable[Conversation]) -> set[str]:
    """Those that follow many different openings, as "So, was I right?" does. They leak nothing."""
    openings = defaultdict(set)
    for row in rows:
        for turn in row.all_turns[1:]:
            openings[_key(turn.text)].add(_key(row.turns[0].text))
    return {line for line, before in openings.items() if len(before) >= STOCK_OPENINGS}


def _in_pieces(rows: Iterable[Conversation]) -> Iterator[Conversation]:
    """Long chats as pairs of turns, so that one chat doesn't fill a batch."""
    for row in rows:
        if len(row.turns) > 8 and not row.alternatives:
            yield from (Conversation(row.turns[n : n + 2]) for n in range(0, len(row.turns), 2))
        else:
            yield row


def _draw(pool: list[Conversation], count: int, epoch: int, seed: int) -> list[Conversation]:
    """Rows that earlier epochs haven't had, with rare combinations of labels drawn more often."""
    if not count or not pool:
        return pool
    if count >= len(pool):
        return [pool[(epoch * count + n) % len(pool)] for n in range(count)]
    strata = defaultdict(list)
    for row in pool:
        labels = row.all_turns[-1].labels
        strata[frozenset(k for k, v in labels.items() if v > 0.5 and "group:" not in k)].append(row)
    scale = count / sum(sqrt(len(rows)) for rows in strata.values())
    drawn = []
    for rows in strata.values():
        Random(seed).shuffle(rows)
        share = min(len(rows), round(scale * sqrt(len(rows))))
        drawn += [rows[(epoch * share + n) % len(rows)] for n in range(share)]
    return drawn
