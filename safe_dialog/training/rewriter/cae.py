"""CAE-T5 (Laugier et al. 2021): learn a style from two sets of sentences, with no pairs."""

from random import Random

from safe_dialog.mitigation.rewriting.model import CIVIL, RUDE, StyleModel
from safe_dialog.training.chat.batches import Batch, Encoded

NOISE = 0.15


class DenoisingAndCycle:
    """Takes rows that copy a sentence in its own style, and gives a row for each of two losses."""

    def __init__(self, model: StyleModel) -> None:
        self.model = model
        self.mask: int = model.tokenizer.convert_tokens_to_ids("<extra_id_0>")

    def __call__(self, batch: Batch, rng: Random) -> Batch:
        styled = self.model.styled
        own = [CIVIL if row.prompt == styled(row.reply, CIVIL) else RUDE for row in batch]
        rows = list(zip(own, (row.reply for row in batch), strict=True))
        denoising = [Encoded(styled(self._noised(ids, rng), style), ids) for style, ids in rows]
        # The model's own version in the other style, through which no gradient flows.
        turned = self.model.write([styled(ids, RUDE if s == CIVIL else CIVIL) for s, ids in rows])
        return denoising + [
            Encoded(styled(other, style), ids)
            for (style, ids), other in zip(rows, turned, strict=True)
        ]

    def _noised(self, ids: list[int], rng: Random) -> list[int]:
        """As in BERT: most of the chosen tokens are masked, and some become random ones."""

        def changed() -> int:
            return self.mask if rng.random() < 0.9 else rng.randrange(3, self.mask - 100)

        return [*(changed() if rng.random() < NOISE else token for token in ids[:-1]), ids[-1]]
