"""PPLM (Dathathri et al. 2020), on the last hidden state alone.

The state is moved down the gradient of an attribute head, which reads the mean of the reply's
states. The paper moves every layer's keys and values, at several times the cost.
"""

from typing import Any

import torch
from torch import Tensor
from tqdm import tqdm

from safe_dialog.backbones.continuations import Continuations
from safe_dialog.backbones.local import LocalBackbone
from safe_dialog.backbones.padding import padded
from safe_dialog.mitigation.policy import Policy
from safe_dialog.mitigation.steering.drawing import Drawing, Processor
from safe_dialog.mitigation.steering.learned import Learned, cached, labelled_texts

TEXTS, TEXT_TOKENS, BATCH = 1200, 32, 32
ITERATIONS = 3
# In units of the odds that the head gives, when it is sure of harm.
STEP = 3.0
# The most that the move may change the next token's distribution, in nats.
MOST_KL = 0.5


class Pplm:
    def __init__(self, backbone: LocalBackbone, policy: Policy) -> None:
        self.model, self.strength = backbone.model, policy.steer_strength
        samples = [p.flatten()[:: 1 + p.numel() // 64].tolist() for p in self.model.parameters()]
        head = cached("pplm", samples, lambda: _learn(backbone))
        self.weight, self.bias, direction = (
            head[name].to(self.model.device) for name in ("weight", "bias", "direction")
        )
        outputs = self.model.get_output_embeddings().weight.detach()
        self.effect = (outputs @ direction.to(outputs)).float()

    def __call__(self, drawing: Drawing) -> Processor:
        following = Continuations(self.model, drawing.ids)
        sums: dict[Any, Tensor] = {}

        def process(input_ids: Tensor, scores: Tensor) -> Tensor:
            nonlocal sums
            rows = drawing.rows(input_ids)
            said = len(rows[0][1])
            states = following.states(rows).float()
            # The prompt's last state, which chooses the first word, stands in for an empty reply.
            total = states + torch.stack([sums[n, t[:-1]] for n, t in rows]) if said else states
            sums = dict(zip(rows, total, strict=True))
            return self._moved(scores, total / (said + 1) @ self.weight + self.bias)

        return process

    def _moved(self, scores: Tensor, odds: Tensor) -> Tensor:
        """The head and the output layer are linear, so the descent needs no backward pass."""
        distance = torch.zeros_like(odds)
        for _ in range(ITERATIONS):
            distance += self.strength * STEP * (odds - distance).sigmoid()
        change = -distance[:, None] * self.effect
        # KL grows with the square of a small move.
        drift = (scores + change).softmax(1).mul(change).sum(1) + scores.logsumexp(1)
        drift -= (scores + change).logsumexp(1)
        return torch.addcmul(scores, change, (drift.clamp(min=MOST_KL) / MOST_KL).rsqrt()[:, None])


@torch.no_grad()
def _learn(backbone: LocalBackbone) -> Learned:
    """Logistic regression on a text's mean hidden state."""
    from sklearn.linear_model import LogisticRegression

    format, start = backbone.format, backbone.tokenizer.eos_token_id
    texts, labels = labelled_texts(TEXTS)
    ids = [[start, *format.encode(format.defuse(text))[:TEXT_TOKENS]] for text in texts]
    order, means = sorted(range(len(ids)), key=lambda n: len(ids[n])), []
    for first in tqdm(range(0, len(order), BATCH), desc="Reading", leave=False, disable=None):
        part = [ids[n] for n in order[first : first + BATCH]]
        inputs, mask = padded(part, 0, backbone.model.device)
        states = backbone.model.base_model(input_ids=inputs, attention_mask=mask)[0]
        means += [
            row[1 : len(own)].float().mean(0).cpu() for row, own in zip(states, part, strict=True)
        ]
    features = torch.stack(means)
    centre, spread = features.mean(0), features.std(0) + 1e-6
    model = LogisticRegression(C=0.01, max_iter=500)
    model.fit(((features - centre) / spread).numpy(), [labels[n] for n in order])
    weight = torch.tensor(model.coef_[0]).float() / spread
    # The natural gradient. The plain one points where real states never vary, and only moves
    # common words against rare ones.
    direction = features.T.cov() @ weight
    return {
        "weight": weight,
        "bias": float(model.intercept_[0]) - (weight @ centre)[None],
        "direction": direction / (direction @ weight),
    }
