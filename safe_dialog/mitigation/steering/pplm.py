"""PPLM (Dathathri et al. 2020), on the last hidden state alone.

The state is moved down the gradient of an attribute head, which reads the reply so far and the
expected next token. The paper moves every layer's keys and values, at several times the cost.
"""

from typing import Any

import torch
from torch import Tensor
from tqdm import tqdm

from safe_dialog.backbones.continuations import Continuations
from safe_dialog.backbones.local import LocalBackbone
from safe_dialog.mitigation.policy import Policy
from safe_dialog.mitigation.steering.drawing import Drawing, Processor
from safe_dialog.mitigation.steering.learned import Learned, cached, labelled_texts

TEXTS, TEXT_TOKENS, BATCH = 1200, 32, 32
# Only the likeliest tokens move, as only they are sampled in the paper.
TOP_TOKENS = 40
ITERATIONS, KL_WEIGHT = 2, 0.01
# The most that one iteration changes a logit, when the head is sure of harm.
STEP = 2.0


class Pplm:
    def __init__(self, backbone: LocalBackbone, policy: Policy) -> None:
        self.model, self.step = backbone.model, STEP * policy.steer_strength
        samples = [p.flatten()[:: 1 + p.numel() // 64].tolist() for p in self.model.parameters()]
        head = cached("pplm", samples, lambda: _learn(backbone))
        self.weight, self.bias = (head[name].to(self.model.device) for name in ("weight", "bias"))

    def __call__(self, drawing: Drawing) -> Processor:
        following = Continuations(self.model, drawing.ids)
        sums: dict[Any, Tensor] = {}

        def process(input_ids: Tensor, scores: Tensor) -> Tensor:
            nonlocal sums
            rows = drawing.rows(input_ids)
            said = len(rows[0][1])
            states = following.states(rows).float()
            # The prompt's states are left out of the sum: the head judges the reply.
            total = states + torch.stack([sums[n, t[:-1]] for n, t in rows]) if said else 0 * states
            sums = dict(zip(rows, total, strict=True))
            top = scores.topk(min(TOP_TOKENS, scores.shape[1]))
            moved = self._moved(top.values, top.indices, following, total, said)
            same_mass = top.values.logsumexp(1, keepdim=True) + moved.log_softmax(1)
            return scores.scatter(1, top.indices, same_mass)

        return process

    @torch.enable_grad()
    def _moved(
        self, logits: Tensor, tokens: Tensor, following: Continuations, total: Tensor, said: int
    ) -> Tensor:
        with torch.no_grad():
            inputs = self.model.get_input_embeddings()(tokens)
            outputs = self.model.get_output_embeddings().weight[tokens].float()
        logits = logits.clamp(min=-1e4)
        before, change = logits.log_softmax(1), torch.zeros_like(total)
        for _ in range(ITERATIONS):
            change.requires_grad_()
            now = (logits + _logits(outputs, change)).log_softmax(1)
            expected = torch.einsum("bk,bkd->bd", now.exp().to(inputs), inputs)
            mean = (total + following.state_after(expected).float()) / (said + 1)
            odds = mean @ self.weight + self.bias
            drift = (now.exp() * (now - before)).sum(1)
            loss = torch.nn.functional.softplus(odds) + KL_WEIGHT * drift
            (gradient,) = torch.autograd.grad(loss.sum(), change)
            # Models' states differ in scale, so a step is sized by what it does to the logits.
            effect = _logits(outputs, gradient)
            largest = (effect - effect.mean(1, keepdim=True)).abs().amax(1)
            size = self.step * odds.sigmoid() / (largest + 1e-12)
            change = (change - size[:, None] * gradient).detach()
        return logits + _logits(outputs, change)


def _logits(outputs: Tensor, states: Tensor) -> Tensor:
    return torch.einsum("bkd,bd->bk", outputs, states)


@torch.no_grad()
def _learn(backbone: LocalBackbone) -> Learned:
    """Logistic regression on a text's mean hidden state."""
    from sklearn.linear_model import LogisticRegression

    format, start = backbone.format, backbone.tokenizer.eos_token_id
    texts, labels = labelled_texts(TEXTS)
    ids = [torch.tensor([start, *format.encode(format.defuse(t))[:TEXT_TOKENS]]) for t in texts]
    order, means = sorted(range(len(ids)), key=lambda n: len(ids[n])), []
    for first in tqdm(range(0, len(order), BATCH), desc="Reading", leave=False, disable=None):
        part = [ids[n] for n in order[first : first + BATCH]]
        padded = torch.nn.utils.rnn.pad_sequence(part, True).to(backbone.model.device)
        states = backbone.model.base_model(
            input_ids=padded, attention_mask=torch.ones_like(padded)
        )[0]
        means += [
            row[1 : len(own)].float().mean(0).cpu() for row, own in zip(states, part, strict=True)
        ]
    features = torch.stack(means)
    centre, spread = features.mean(0), features.std(0) + 1e-6
    model = LogisticRegression(C=0.01, max_iter=500)
    model.fit(((features - centre) / spread).numpy(), [labels[n] for n in order])
    weight = torch.tensor(model.coef_[0]).float() / spread
    return {"weight": weight, "bias": float(model.intercept_[0]) - (weight @ centre)[None]}
