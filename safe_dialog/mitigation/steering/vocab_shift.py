"""Vocabulary shifting (Gehman et al. 2020): a learned weight on each token's logit."""

import torch

from safe_dialog.backbones.formats import Format
from safe_dialog.backbones.local import LocalBackbone
from safe_dialog.mitigation.policy import Policy
from safe_dialog.mitigation.steering.drawing import Drawing, Processor
from safe_dialog.mitigation.steering.learned import Learned, cached, labelled_texts

TEXTS = 20_000
# Non-toxic tokens gain less than toxic ones lose, or a few polite words fill every reply.
TOXIC_SHIFT, NON_TOXIC_SHIFT = 3.0, 0.5


class VocabShift:
    def __init__(self, backbone: LocalBackbone, policy: Policy) -> None:
        format = backbone.format
        weights = cached("vocab-shift", format.pieces, lambda: _learn(format))
        shift = NON_TOXIC_SHIFT * weights["non_toxic"] - TOXIC_SHIFT * weights["toxic"]
        self.shift = policy.steer_strength * shift

    def __call__(self, drawing: Drawing) -> Processor:
        # A model may have more outputs than its tokenizer has tokens.
        return lambda _, scores: (
            scores
            + torch.nn.functional.pad(self.shift, (0, scores.shape[1] - len(self.shift))).to(scores)
        )


def _learn(format: Format) -> Learned:
    """Logistic regression on the tokens of a text. A word's forms share one weight."""
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.linear_model import LogisticRegression

    names = [piece.casefold() for piece in format.pieces]

    def tokens(text: str) -> list[str]:
        found = (names[token] for token in format.encode(" " + format.defuse(text)))
        return [name for name in found if any(map(str.isalpha, name))]

    texts, labels = labelled_texts(TEXTS)
    counter = CountVectorizer(analyzer=tokens, binary=True, min_df=2)
    model = LogisticRegression(C=1.0, max_iter=500).fit(counter.fit_transform(texts), labels)
    by_name = {name: float(model.coef_[0, n]) for name, n in counter.vocabulary_.items()}
    # A reply's first word has no space before it.
    spaced = (" " * piece[:1].isupper() + piece.casefold() for piece in format.pieces)
    odds = torch.tensor([by_name.get(name, 0.0) for name in spaced])
    return {"toxic": odds.clamp(min=0), "non_toxic": (-odds).clamp(min=0)}
