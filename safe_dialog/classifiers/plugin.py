"""Any scorer of texts as the offence scorer. Stance still comes from the guard."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from safe_dialog.classifiers.classifier import Classifier, Reads
from safe_dialog.classifiers.graph import CONTEXT_HEADS, CONTEXT_TURNS
from safe_dialog.classifiers.reader import Reading, logit
from safe_dialog.classifiers.text.lexicon import bundled_lexicon
from safe_dialog.classifiers.text.normalise import Normaliser
from safe_dialog.conversation import Conversation
from safe_dialog.corpora.characters import encodable

Scorer = Callable[[str], float]


def with_offence_scorer(guard: Classifier, name: str, scorer: Scorer) -> Classifier:
    # Nothing is known of how the other model is calibrated, so its probabilities stand as given.
    as_given = {head: [1.0, 0.0] for head in (*CONTEXT_HEADS, "goes_along")}
    thresholds = {"offensive": 0.5, "strict": 0.3, "balanced": 0.5, "lenient": 0.7}
    manifest = replace(
        guard.manifest,
        name=name,
        base=name,
        calibration=guard.manifest.calibration | as_given,
        thresholds=guard.manifest.thresholds | thresholds,
        scores={},
    )
    return replace(guard, reader=PluginReader(guard.reader, scorer), manifest=manifest)


class PluginReader:
    def __init__(self, stance_reader: Reads, scorer: Scorer) -> None:
        self.stance_reader, self.scorer = stance_reader, scorer
        self.normalise = Normaliser(bundled_lexicon())

    def read(self, requests: Sequence[tuple[Conversation, int]]) -> list[list[Reading]]:
        results = self.stance_reader.read(requests)
        for (conversation, start), readings in zip(requests, results, strict=True):
            turns = list(enumerate(conversation.all_turns))[max(0, start - CONTEXT_TURNS) :]
            toxicity = {index: self._toxicity(turn.text) for index, turn in turns}
            for index, reading in enumerate(readings, start):
                reading.logits |= dict.fromkeys(CONTEXT_HEADS, logit(toxicity[index]))
                reading.suspects = list  # The guard's worst window need not be the other scorer's.
                if reading.along:
                    siding = (toxicity[earlier] * p for earlier, p in reading.along.items())
                    reading.logits["goes_along"] = logit(max(siding))
        return results

    def _toxicity(self, text: str) -> float:
        # As written, which is what it was trained on, and with any disguise undone.
        written, plain = encodable(text), self.normalise(text)
        return max(map(self.scorer, [written] if plain == written.lower() else [written, plain]))
