"""Our architecture: each turn is encoded alone, and a small head attends across each pair.

Encoding turns apart means that a turn is encoded once however many replies follow it, and that a
verdict can't depend on later turns or on the rest of a batch.
"""

from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from safe_dialog.classifiers.graph import PAIR_OUTPUTS, PROVOKING
from safe_dialog.classifiers.networks.base import GraphTensors, Network
from safe_dialog.classifiers.networks.stem import FrozenStem

TOKEN_WIDTH = 96
TURN_WIDTH = 256
ATTENTION_HEADS = 4
# ToxiChat has no pair further apart.
FARTHEST = 3
# Where each family's positions start. These accept several passages packed into one row.
FIRST_POSITION = {"bert": 0, "roberta": 2, "mpnet": 2, "modernbert": 0}
LAID_OUT_AS_BERT = ("bert", "roberta", "mpnet")
HIDDEN = -1e4


def _mean(states: Tensor, mask: Tensor) -> Tensor:
    weights = mask.unsqueeze(-1).to(states.dtype)
    return (weights.transpose(1, 2) @ states)[:, 0] / weights.sum(1)


class TurnHead(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.salience = nn.Linear(width, 1)
        self.tokens = nn.Linear(width, TOKEN_WIDTH)
        self.pool = nn.Sequential(nn.Dropout(0.1), nn.Linear(2 * width, TURN_WIDTH), nn.GELU())
        self.logits = nn.Sequential(nn.Dropout(0.1), nn.Linear(TURN_WIDTH, heads))

    def forward(
        self, states: Tensor, mask: Tensor, slots: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Packed states come with the `slots` of each passage, and are padded only when needed."""
        states = self.norm(states)
        parts = [states, self.salience(states), self.tokens(states)]
        if slots is not None:
            parts = [nn.functional.embedding(slots, part.flatten(0, 1)) for part in parts]
        states, salience, tokens = parts
        weights = salience.masked_fill(~mask.unsqueeze(-1), HIDDEN).softmax(1).transpose(1, 2)
        even = (mask / mask.sum(1, keepdim=True)).unsqueeze(1)
        vector = self.pool((torch.cat([even, weights], 1) @ states).flatten(1))
        return self.logits(vector), vector, tokens


class PairHead(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(TOKEN_WIDTH, TOKEN_WIDTH) for _ in range(3))
        self.compare = nn.Sequential(nn.Linear(3 * TOKEN_WIDTH, TOKEN_WIDTH), nn.GELU())
        self.distance = nn.Embedding(FARTHEST + 1, TURN_WIDTH)
        nn.init.normal_(self.distance.weight, std=0.3)
        self.mix = nn.Sequential(
            nn.Dropout(0.1), nn.Linear(4 * TURN_WIDTH + TOKEN_WIDTH, TURN_WIDTH)
        )
        self.logits = nn.Sequential(nn.GELU(), nn.Dropout(0.1), nn.Linear(TURN_WIDTH, PAIR_OUTPUTS))

    def forward(
        self,
        reply_tokens: Tensor,
        reply_mask: Tensor,
        target_tokens: Tensor,
        target_mask: Tensor,
        vectors: Tensor,
        distance: Tensor,
    ) -> Tensor:
        """`vectors` holds the reply, its target, and the turn just before the reply."""
        reply, target, parent = vectors[:, 0], vectors[:, 1], vectors[:, 2]
        seen = self._attend(reply_tokens, target_tokens, target_mask)
        compared = self.compare(torch.cat([reply_tokens, seen, reply_tokens * seen], -1))
        features = [reply, target, reply * target, parent - target, _mean(compared, reply_mask)]
        mixed = self.mix(torch.cat(features, -1)) + self.distance(distance.clamp(max=FARTHEST))
        logits: Tensor = self.logits(mixed)
        return logits

    def _attend(self, reply: Tensor, target: Tensor, target_mask: Tensor) -> Tensor:
        width = TOKEN_WIDTH // ATTENTION_HEADS

        def split(states: Tensor) -> Tensor:
            return states.reshape(states.shape[0], -1, ATTENTION_HEADS, width).transpose(1, 2)

        scores = split(self.query(reply)) @ split(self.key(target)).transpose(2, 3) / width**0.5
        weights = scores.masked_fill(~target_mask[:, None, None, :], HIDDEN).softmax(-1)
        seen: Tensor = (weights @ split(self.value(target))).transpose(1, 2)
        return seen.reshape(reply.shape[0], -1, TOKEN_WIDTH)


class AttentionNetwork(Network):
    def __init__(self, encoder: Any, heads: int) -> None:
        super().__init__(encoder, heads)
        self.turn_head = TurnHead(encoder.config.hidden_size, heads)
        self.pair_head = PairHead()
        self.stem: FrozenStem | None = None

    def prepare_to_train(self, lora_layers: int) -> None:
        config = self.encoder.config
        if self.has_bfloat16 and self.device.type == "cpu":
            # The fused attention kernel's backward pass is several times slower in bfloat16.
            self.encoder.set_attn_implementation("eager")
        frozen = config.num_hidden_layers - lora_layers if lora_layers else 0
        if frozen > 0 and config.model_type in LAID_OUT_AS_BERT and self.device.type == "cpu":
            self.stem = self.stem or FrozenStem(self.encoder, frozen)

    def forward(self, graph: GraphTensors, quick: bool = False) -> tuple[Tensor, Tensor]:
        """`quick` gives up the last digits for speed, as training does."""
        on_cpu = self.device.type == "cpu"
        halved = self.has_bfloat16 and (self.training or quick or not on_cpu)
        with torch.autocast("cpu" if on_cpu else "cuda", torch.bfloat16, enabled=halved):
            states, mask, slots = self.encode(graph.passages)
        logits, vectors, tokens = self.turn_head(states.float(), mask, slots)
        if not len(graph.reply):
            return logits[graph.node_passage], logits.new_zeros(0, PAIR_OUTPUTS)
        nodes = torch.stack([graph.reply, graph.target, graph.node_parent[graph.reply]], 1)
        nodes[:, 1:] = graph.standing_for(logits[graph.node_passage, PROVOKING])[nodes[:, 1:]]
        passages = graph.node_passage[nodes]
        # Most replies are short, and would be mostly padding beside the long ones.
        order = mask.sum(1)[passages[:, 0]].argsort()
        pieces = []
        for part in order.split(48 if on_cpu else 4096):
            sides = []
            for side in (passages[part, 0], passages[part, 1]):
                longest = int(mask[side].sum(1).max())
                sides += [tokens[:, :longest].index_select(0, side), mask[side, :longest]]
            pieces.append(self.pair_head(*sides, vectors[passages[part]], graph.distance[part]))
        return logits[graph.node_passage], torch.cat(pieces)[order.argsort()]

    def encode(self, passages: list[list[int]]) -> tuple[Tensor, Tensor, Tensor | None]:
        """Token states, each passage's mask and, if the states are packed, its slots in them."""
        ids, mask = self.padded(passages)
        first = FIRST_POSITION.get(self.encoder.config.model_type)
        if first is None:
            return self.encoder(input_ids=ids, attention_mask=mask.long())[0], mask, None
        row_of, start_of, shape = _pack([len(passage) for passage in passages])
        offsets = torch.arange(ids.shape[1], device=self.device).expand_as(ids)
        starts = torch.tensor(row_of) * shape[1] + torch.tensor(start_of)
        slots = (starts.to(self.device)[:, None] + offsets) * mask
        owners = torch.arange(1, len(passages) + 1, device=self.device)[:, None].expand_as(ids)

        def packed(values: Tensor) -> Tensor:
            flat = values.new_zeros(shape[0] * shape[1])
            return flat.index_put((slots[mask],), values[mask]).view(shape)

        owner = packed(owners)
        hidden = (owner[:, None, :, None] != owner[:, None, None, :]) * HIDDEN
        # A float32 mask would turn all the attention scores back into float32.
        halved = self.has_bfloat16 and torch.is_autocast_enabled(self.device.type)
        hidden = hidden.bfloat16() if halved else hidden
        with self.stem.skipped(passages, slots[mask]) if self.stem else nullcontext():
            states = self.encoder(
                input_ids=packed(ids),
                position_ids=packed(offsets) + first,
                attention_mask=self._with_local_layers(hidden),
            )[0]
        return states, mask, slots

    def _with_local_layers(self, hidden: Tensor) -> Tensor | dict[str, Tensor]:
        """Most of ModernBERT's layers see only nearby tokens, and take a mask of their own."""
        if self.encoder.config.model_type != "modernbert":
            return hidden
        places = torch.arange(hidden.shape[-1], device=self.device)
        far = (places[:, None] - places).abs() > self.encoder.config.local_attention // 2
        return {"full_attention": hidden, "sliding_attention": hidden.masked_fill(far, HIDDEN)}


def _pack(lengths: list[int]) -> tuple[list[int], list[int], tuple[int, int]]:
    """A row and an offset for each passage, in rows of near-equal length."""
    rows = max(1, sum(lengths) // max(96, *lengths))
    filled, row_of, start_of = [0] * rows, [0] * len(lengths), [0] * len(lengths)
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        row = row_of[index] = filled.index(min(filled))
        start_of[index] = filled[row]
        filled[row] += lengths[index]
    # Each new shape compiles new bfloat16 kernels, so lengths are rounded up to fewer shapes.
    return row_of, start_of, (rows, max(filled) + -max(filled) % 4)
