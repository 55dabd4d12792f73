"""Whether a grown training set helps a classifier that has few labels.

The pool is ToxiChat's training split with its labels hidden, and the figures are on its test split.
"""

from random import Random
from statistics import fmean, stdev

from sklearn.metrics import f1_score, roc_auc_score
from tqdm import tqdm

from safe_dialog.corpora.public import load_corpus
from safe_dialog.corpora.public.toxicity_triggers import bad_words
from safe_dialog.evaluation.tables import markdown_table
from safe_dialog.training.growing.methods import Seed
from safe_dialog.training.growing.run import MOST_CHARACTERS, remembering_grower

SEED_SIZES, DRAWS = (100, 500), 5
# Student's t, for a 95% interval from five draws.
T = 2.776


def labelled(split: str) -> dict[str, bool]:
    turns = (turn for row in load_corpus("toxichat", split) for turn in row.all_turns)
    return {turn.text: turn.labels["offensive"] >= 0.5 for turn in turns}


def change(before: list[float], after: list[float]) -> str:
    gains = [new - old for old, new in zip(before, after, strict=True)]
    margin = T * stdev(gains) / DRAWS**0.5
    return f"{fmean(after):.3f}" + (f" ({fmean(gains):+.3f} ± {margin:.3f})" if any(gains) else "")


def main() -> None:
    test, listed = labelled("test"), bad_words()
    train = {t: y for t, y in labelled("train").items() if len(t) <= MOST_CHARACTERS}
    train = {text: label for text, label in train.items() if text not in test}
    grower = remembering_grower([*train, *test])
    rows = [["Labels", "Grown by", "Texts added", "Of them right", "AUC", "F1"]]
    for size in SEED_SIZES:
        found: dict[str, list[tuple[float, ...]]] = {}
        for draw in tqdm(range(DRAWS), desc=f"{size} labels"):
            texts = Random(draw).sample(list(train), len(train))
            seed, pool = Seed(texts[:size], [train[t] for t in texts[:size]]), texts[size:]
            for method, labels in {
                "nothing": [None] * len(pool),
                "bootstrap": grower.bootstrap(pool, seed, listed),
                "agreement": grower.agreement(pool, seed),
                "people": [train[text] for text in pool],
            }.items():
                added = {t: y for t, y in zip(pool, labels, strict=True) if y is not None}
                model = grower.learner().fit(
                    [*seed.texts, *added], [*seed.offensive, *added.values()]
                )
                scores, gold = model.predict_proba(list(test))[:, 1], list(test.values())
                right = sum(train[text] == label for text, label in added.items())
                figures = (roc_auc_score(gold, scores), f1_score(gold, scores > 0.5))
                found.setdefault(method, []).append((len(added), right, *figures))
        alone = [list(column) for column in zip(*found["nothing"], strict=True)]
        for method, draws in found.items():
            count, correct, *scored = (list(column) for column in zip(*draws, strict=True))
            share = f"{sum(correct) / sum(count):.0%}" if any(count) else ""
            changes = map(change, alone[2:], scored)
            rows.append([str(size), method, f"{fmean(count):,.0f}", share, *changes])
    print(markdown_table("Growing a training set", rows))


if __name__ == "__main__":
    main()
