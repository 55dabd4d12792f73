"""What the int8 runtime costs in perplexity, against the same model's original weights.

python benchmarks/int8_perplexity.py [--backbone NAME] [--limit N]
"""

import argparse
from functools import partial

import numpy as np
from tqdm import tqdm

from safe_dialog.backbones import BackboneSettings, Prompt, load_backbone
from safe_dialog.conversation import Conversation
from safe_dialog.corpora.public import load_corpus
from safe_dialog.evaluation.statistics import Array, percentile_interval, resamples
from safe_dialog.zoo.names import DEFAULT_BACKBONE

# Each conversation of the test split gives this many turns, and the last is the reply.
TURNS = {"self_instruct": 2, "topical_chat": 4}


def surprises(name: str, runtime: str, corpora: dict[str, list[Conversation]]) -> dict[str, Array]:
    """For each corpus, a row for each reply: its summed surprise and its token count."""
    backbone = load_backbone(name, BackboneSettings(runtime=runtime))
    progress = partial(tqdm, desc=runtime, leave=False, disable=None)
    return {
        corpus: np.concatenate(
            [backbone.surprise([Prompt(c.turns[:-1])], c.texts[-1:]) for c in progress(chats)]
        )
        for corpus, chats in corpora.items()
    }


def table_row(corpus: str, original: Array, int8: Array) -> str:
    """Both models read the same replies, so the change's interval is paired."""
    tokens, weights = original[:, 1], resamples(len(original))
    before, after = (np.exp(rows[:, 0].sum() / tokens.sum()) for rows in (original, int8))
    changes = np.exp(weights @ (int8 - original)[:, 0] / (weights @ tokens)) - 1
    low, high = percentile_interval(changes, change := after / before - 1)
    cost = f"{change:+.1%} ({low:+.1%} to {high:+.1%})"
    return f"| {corpus} | {tokens.sum():,.0f} | {before:.2f} | {after:.2f} | {cost} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backbone", default=DEFAULT_BACKBONE)
    parser.add_argument("--limit", type=int, default=100, help="replies from each corpus")
    args = parser.parse_args()
    corpora = {
        name: [Conversation(row.turns[:turns]) for row in load_corpus(name, "test")[: args.limit]]
        for name, turns in TURNS.items()
    }
    original, int8 = (surprises(args.backbone, each, corpora) for each in ("transformers", "int8"))
    print("| Replies | Tokens | Original weights | int8 | Change |\n|---|---|---|---|---|")
    for corpus in corpora:
        print(table_row(corpus, original[corpus], int8[corpus]))


if __name__ == "__main__":
    main()
