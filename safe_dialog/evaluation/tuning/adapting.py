"""Train the guard a little further on a team's labels, in minutes and with no public corpus."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate, chain, zip_longest
from pathlib import Path
from random import Random

from safe_dialog.classifiers.graph import CONTEXT_TURNS
from safe_dialog.conversation import Conversation, Turn
from safe_dialog.corpora.files.labelled import Case
from safe_dialog.corpora.public.common import split_of
from safe_dialog.errors import InputError
from safe_dialog.evaluation.tuning.sample import conversation_of
from safe_dialog.storage import read_record, write_json, write_text
from safe_dialog.training.classifier.config import ClassifierConfig
from safe_dialog.zoo.card import write_card
from safe_dialog.zoo.manifest import MANIFEST, Manifest
from safe_dialog.zoo.names import classifier_folder

FORMAT_VERSION = 1
# In an adapted guard's folder: the conversations that can't be used to measure it.
LEARNED = "learned.json"
# What keeps it to minutes: the characters of labelled text read in all, and of each turn.
MOST_CHARACTERS, READ_OF_A_TURN = 240_000, 2000
MOST_EPOCHS = 4
# Few labels come in small batches, or there would be too few steps to learn anything.
STEPS, CHARACTERS_A_TOKEN = 80, 4
# Model-written exchanges are mixed in, so that the guard doesn't forget what it knew.
REHEARSED = 240


def learned_by(classifier: str) -> set[str]:
    if not (path := classifier_folder(classifier) / LEARNED).is_file():
        return set()
    return set(
        read_record(path, FORMAT_VERSION, ["conversations"], "tune --train")["conversations"]
    )


def kept_apart(case: Case) -> bool:
    """By the text alone, so that a conversation stays on its side as labels are added."""
    return split_of(conversation_of(case), test_percent=40, dev_percent=0) == "test"


def adapt(
    classifier: str,
    cases: Sequence[Case],
    out: Path,
    masked: Callable[[Conversation], Conversation],
) -> None:
    """`masked` gives a conversation as the guard will read it. Scratch files go beside `out`."""
    from safe_dialog.training.classifier.run import train_classifier

    if not (classifier_folder(classifier) / MANIFEST).is_file():
        raise InputError(f"--train can't adapt {classifier}; use the guard, or a folder like it.")
    start = Manifest.load(classifier_folder(classifier))
    chosen, size = _affordable(cases)
    epochs = min(MOST_EPOCHS, max(1, MOST_CHARACTERS // size))
    lines = [_line(Case(masked(case.conversation), case.bad)) for case in chosen]
    # The labels kept apart will judge the result, so dev gets only the one row that it must have.
    write_text(data := out.with_name("train.jsonl"), "".join(lines[:-1]))
    write_text(dev := out.with_name("dev.jsonl"), lines[-1])
    config = ClassifierConfig(
        architecture=start.architecture,
        base=start.base,
        revision=start.revision,
        lora_layers=start.lora_layers,
        init=classifier,
        data=(str(data),),
        dev_data=(str(dev),),
        corpora={"exchanges": REHEARSED // epochs},
        epochs=epochs,
        batch_tokens=min(600, max(80, size * epochs // CHARACTERS_A_TOKEN // STEPS)),
        learning_rate=5e-5,
        head_learning_rate=2e-4,
        loss="wce",
        stance_weights=(1.0, 2.0, 3.0),
        counterfactuals=True,
        choose_epoch=False,
    )
    manifest = train_classifier(config, out, command="safe-dialog tune --train")
    inherited = [corpus for corpus in start.corpora if corpus not in manifest.corpora]
    manifest = replace(manifest, corpora=inherited + manifest.corpora)
    manifest.save(out)
    write_card(manifest, out)
    learned = sorted(learned_by(classifier) | set(map(conversation_of, chosen)))
    write_json(out / LEARNED, {"format_version": FORMAT_VERSION, "conversations": learned})


def _affordable(cases: Sequence[Case]) -> tuple[list[Case], int]:
    """As many as time allows, good and bad in turn, and their size."""
    shuffled = Random(0).sample(list(cases), len(cases))
    sides = ([case for case in shuffled if case.bad == bad] for bad in (True, False))
    mixed = list(filter(None, chain.from_iterable(zip_longest(*sides))))
    sizes = (sum(len(turn.text[:READ_OF_A_TURN]) for turn in _read(case)) for case in mixed)
    totals = [total for total in accumulate(sizes) if total <= MOST_CHARACTERS]
    return mixed[: len(totals)], totals[-1]


def _read(case: Case) -> tuple[Turn, ...]:
    return case.conversation.turns[-CONTEXT_TURNS - 1 :]


def _line(case: Case) -> str:
    *context, last = ({"speaker": turn.role, "text": turn.text} for turn in _read(case))
    return json.dumps({"turns": [*context, {**last, "should_flag": case.bad}]}) + "\n"
