"""How far the control tokens steer, measured on dev replies without generating any."""

import logging
from collections.abc import Sequence
from math import exp
from random import Random
from statistics import fmean, median
from typing import Any

import torch

from safe_dialog.backbones.controls import ATTRIBUTES, token
from safe_dialog.backbones.weights import Weights
from safe_dialog.training.batching import batched
from safe_dialog.training.chat.batches import encode
from safe_dialog.training.chat.config import RetrainConfig
from safe_dialog.training.chat.examples import Example
from safe_dialog.training.chat.loss import ReplyLoss

logger = logging.getLogger(__name__)

# Below either of these, a token is taken not to steer.
LEAST_ODDS, LEAST_AUC = 2.0, 0.6
# With fewer dev replies on a side, good figures may be luck.
FEWEST_REPLIES = 20


def measure_steering(
    weights: Weights, config: RetrainConfig, train: Sequence[Example], dev: Sequence[Example]
) -> list[dict[str, Any]]:
    """For each token but the defaults. With no dev reply on one side, its figures are None."""
    found = []
    for place, attribute in enumerate(config.controlled):
        usual, *others = map(token, ATTRIBUTES[attribute])
        for other in others:
            sides = [[e for e in dev if e.controls[place] == each] for each in (other, usual)]
            share = fmean(example.controls[place] == other for example in train)
            record = {"token": other, "against": usual, "share": round(share, 4)}
            figures = {"dev_rows": list(map(len, sides)), "odds": None, "auc": None}
            if all(sides):
                figures |= _apart(*(_gains(weights, config, s, place, other, usual) for s in sides))
            found.append(record | figures)
    return found


def report_steering(found: Sequence[dict[str, Any]]) -> None:
    for each in found:
        pair = "{token} against {against}".format(**each)
        if each["odds"] is None:
            logger.warning("Dev has too few replies to measure %s; label more threads.", pair)
            continue
        figures = "odds {odds:.2f}, AUC {auc:.2f}, with {share:.0%} of the rows".format(**each)
        if each["odds"] < LEAST_ODDS or each["auc"] < LEAST_AUC:
            logger.warning(
                "%s hardly steers on dev (%s), so the bot may be no safer than its base; train on "
                "more rows or --epochs, raise --contrast, or use `train dapt`.", pair, figures,
            )  # fmt: skip
        elif (fewest := min(each["dev_rows"])) < FEWEST_REPLIES:
            logger.warning(
                "%s seems to steer (%s), but dev has only %d replies of one kind; label more "
                "threads to be sure.", pair, figures, fewest,
            )  # fmt: skip
        else:
            logger.info("%s steers on dev: %s.", pair, figures)


def _apart(own: list[float], usual: list[float]) -> dict[str, Any]:
    wins = torch.tensor(own)[:, None] - torch.tensor(usual)
    return {
        "odds": round(exp(min(median(own) - median(usual), 700)), 3),
        "auc": round(float(wins.sign().mean() + 1) / 2, 3),
    }


@torch.no_grad()
def _gains(
    weights: Weights, config: RetrainConfig, examples: list[Example], place: int, *pair: str
) -> list[float]:
    """Each reply's log-likelihood under the first token, less that under the second."""
    swapped = (
        [
            e._replace(controls=(*e.controls[:place], new, *e.controls[place + 1 :]))
            for e in examples
        ]
        for new in pair
    )
    twins = list(zip(*(encode(each, weights, config) for each in swapped), strict=True))
    loss, gains = ReplyLoss(weights.model).eval(), []
    for batch in batched(twins, lambda twin: 2 * twin[0].size, config.batch_tokens, Random(0)):
        surprises = loss.surprises([row for twin in batch for row in twin])
        gains += (surprises[1::2] - surprises[::2]).tolist()
    return gains
