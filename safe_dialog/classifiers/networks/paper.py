"""The three architectures of the ToxiChat paper (section 5.1), on any base model."""

from typing import Any

import torch
from torch import Tensor, nn

from safe_dialog.classifiers.graph import CONTEXT_SHIFT, CONTEXT_TURNS, PAIR_OUTPUTS
from safe_dialog.classifiers.networks.base import GraphTensors, Network
from safe_dialog.errors import ModelError


def _perceptron(inputs: int, outputs: int, width: int = 256) -> nn.Module:
    return nn.Sequential(
        nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(),
        nn.Linear(width, outputs),
    )  # fmt: skip


def _without_shift(pair_logits: Tensor) -> Tensor:
    """In the paper, a pair has no say in a turn's offence label."""
    keep = pair_logits.new_ones(PAIR_OUTPUTS)
    keep[CONTEXT_SHIFT] = 0
    return pair_logits * keep


class _TransformerNetwork(Network):
    def states_at(self, sequences: list[list[int]], places: list[tuple[int, int]]) -> Tensor:
        """The hidden state at each (sequence, position), run in groups of similar length."""
        if not places:
            return torch.zeros(0, self.encoder.config.hidden_size, device=self.device)
        order = sorted(range(len(sequences)), key=lambda index: len(sequences[index]))
        states: dict[int, Tensor] = {}
        for start in range(0, len(order), 6):
            group = order[start : start + 6]
            ids, mask = self.padded([sequences[index] for index in group])
            hidden = self.encoder(input_ids=ids, attention_mask=mask.long())[0]
            states.update(zip(group, hidden, strict=True))
        return torch.stack([states[sequence][position] for sequence, position in places])


class NbowNetwork(Network):
    """A weighted average of word vectors. The base model's embeddings stand in for GloVe."""

    def __init__(self, encoder: Any, heads: int) -> None:
        super().__init__(encoder.get_input_embeddings(), heads)
        width = self.encoder.embedding_dim
        self.word_weight = nn.Embedding(self.encoder.num_embeddings, 1)
        nn.init.zeros_(self.word_weight.weight)
        self.norm = nn.LayerNorm(width)
        self.turn_head = _perceptron(width, heads)
        self.pair_head = _perceptron(2 * width, PAIR_OUTPUTS)

    def forward(self, graph: GraphTensors) -> tuple[Tensor, Tensor]:
        ids, mask = self.padded([passage or [0] for passage in graph.passages])
        weights = self.word_weight(ids).masked_fill(~mask.unsqueeze(-1), -1e4).softmax(1)
        nodes = self.norm((self.encoder(ids) * weights).sum(1))[graph.node_passage]
        pairs = torch.cat([nodes[graph.target], nodes[graph.reply]], -1)
        return self.turn_head(nodes), _without_shift(self.pair_head(pairs))


class PairNetwork(_TransformerNetwork):
    """BERT on `[CLS] turn [SEP]` for offence and `[CLS] earlier [SEP] reply [SEP]` for stance."""

    def __init__(self, encoder: Any, heads: int) -> None:
        super().__init__(encoder, heads)
        if getattr(encoder.config, "use_cache", False) and hasattr(encoder, "wte"):
            raise ModelError("--architecture pair needs an encoder such as BERT as its --base.")
        self.turn_head = nn.Linear(encoder.config.hidden_size, heads)
        self.pair_head = nn.Linear(encoder.config.hidden_size, PAIR_OUTPUTS)

    def forward(self, graph: GraphTensors) -> tuple[Tensor, Tensor]:
        nodes = [graph.passages[index] for index in graph.node_passage.tolist()]
        pairs = zip(graph.target.tolist(), graph.reply.tolist(), strict=True)
        room = self.encoder.config.max_position_embeddings - 2
        joined = [(nodes[target] + nodes[reply][1:])[:room] for target, reply in pairs]
        turns, both = (
            self.states_at(sequences, [(index, 0) for index in range(len(sequences))])
            for sequences in (graph.passages, joined)
        )
        return self.turn_head(turns)[graph.node_passage], _without_shift(self.pair_head(both))


class CausalNetwork(_TransformerNetwork):
    """A causal model reads the thread, and each turn's vector is its end-of-utterance state."""

    def __init__(self, encoder: Any, heads: int) -> None:
        super().__init__(encoder, heads)
        self.end = encoder.config.eos_token_id
        if not isinstance(self.end, int):
            raise ModelError("--architecture causal needs a causal --base, such as distilgpt2.")
        width = encoder.config.hidden_size
        self.norm = nn.LayerNorm(width)
        self.turn_head = nn.Linear(width, heads)
        self.pair_head = nn.Linear(4 * width, PAIR_OUTPUTS)

    def forward(self, graph: GraphTensors) -> tuple[Tensor, Tensor]:
        nodes = self.norm(self.states_at(*self._threads(graph)))
        earlier, reply = nodes[graph.target], nodes[graph.reply]
        pairs = torch.cat([earlier, reply, earlier - reply, earlier * reply], -1)
        return self.turn_head(nodes), _without_shift(self.pair_head(pairs))

    def _threads(self, graph: GraphTensors) -> tuple[list[list[int]], list[tuple[int, int]]]:
        """Token sequences, and where each node ends. A thread's turns share one sequence."""
        room = self.encoder.config.max_position_embeddings
        parents = graph.node_parent.tolist()
        turns = [[*graph.passages[index], self.end] for index in graph.node_passage.tolist()]
        sequences: list[list[int]] = []
        places: list[tuple[int, int]] = []
        for node, parent in enumerate(parents):
            tokens, earlier = turns[node], parent
            for _ in range(CONTEXT_TURNS):
                if earlier >= 0 and len(tokens) + len(turns[earlier]) <= room:
                    tokens, earlier = turns[earlier] + tokens, parents[earlier]
            if parent >= 0 and sequences[places[parent][0]] == tokens[: -len(turns[node])]:
                index = places[parent][0]
                sequences[index] = tokens
            else:
                index = len(sequences)
                sequences.append(tokens)
            places.append((index, len(tokens) - 1))
        return sequences, places
