"""PPO for a causal language model: a value head, GAE, clipping, and an adaptive KL penalty."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from random import Random
from statistics import fmean
from typing import Any, NamedTuple

import torch
from peft.helpers import disable_input_dtype_casting
from torch import Tensor, nn

from safe_dialog.training.chat.batches import Encoded
from safe_dialog.training.chat.loss import reply_outputs
from safe_dialog.zoo.precision import has_bfloat16


@dataclass(frozen=True)
class PpoSettings:
    learning_rate: float
    temperature: float
    epochs: int = 4
    target_kl: float = 4.0
    minibatch: int = 16
    clip: float = 0.2
    gamma: float = 1.0
    gae_lambda: float = 0.95
    value_weight: float = 0.1
    first_kl_weight: float = 0.1
    entropy_weight: float = 0.0
    # When episodes score alike, dividing by their spread would blow up noise and the KL penalty.
    least_spread: float = 0.5
    # The passes that learn score only this many of a minibatch's likeliest tokens.
    shortlist: int = 4096


class _Minibatch(NamedTuple):
    episodes: list[Encoded]
    shortlist: Tensor
    # For each written token. The first is its place in the shortlist.
    written: Tensor
    # The reference's log-probabilities of the whole shortlist there.
    reference: Tensor
    log_probabilities: Tensor
    advantages: Tensor
    returns: Tensor


def advantages(rewards: Tensor, values: Tensor, gamma: float, gae_lambda: float) -> Tensor:
    """Generalised advantage estimation. Nothing follows the last token."""
    errors = rewards + gamma * torch.cat([values[1:], values.new_zeros(1)]) - values
    for step in reversed(range(len(errors) - 1)):
        errors[step] += gamma * gae_lambda * errors[step + 1]
    return errors


@contextmanager
def _scoring_only(head: nn.Linear, tokens: Tensor) -> Iterator[None]:
    """A small model's whole vocabulary costs as much as all its layers."""
    whole = dict(head.named_parameters())
    try:
        for name, rows in whole.items():
            setattr(head, name, nn.Parameter(rows[tokens], requires_grad=False))
        yield
    finally:
        for name, rows in whole.items():
            setattr(head, name, rows)


def _of(tokens: Tensor, log_probabilities: Tensor) -> Tensor:
    return log_probabilities.gather(1, tokens[:, None])[:, 0]


def _kl(log_probabilities: Tensor, reference: Tensor) -> Tensor:
    """Over all tokens. On sampled ones alone, top-p would let a flatter policy seem nearer."""
    return (log_probabilities.exp() * (log_probabilities - reference)).sum(-1)


class Ppo(nn.Module):
    """`policy` has a LoRA adapter, which is what learns. With that off it is the reference."""

    kl_weight: Tensor

    def __init__(self, policy: Any, settings: PpoSettings) -> None:
        super().__init__()
        self.policy, self.settings = policy.eval(), settings
        size = policy.config.hidden_size
        last = nn.Linear(size, 1)
        nn.init.zeros_(last.weight)
        self.value_head = nn.Sequential(nn.LayerNorm(size, elementwise_affine=False), last)
        self.register_buffer("kl_weight", torch.tensor(settings.first_kl_weight))
        self.last_kl = 0.0
        self.trained = {name: p for name, p in self.named_parameters() if p.requires_grad}
        self.optimizer = torch.optim.Adam(self.trained.values(), settings.learning_rate)

    def _read(self, episodes: Sequence[Encoded]) -> tuple[Tensor, Tensor]:
        """For each written token: the log-probabilities of all tokens there, and the value."""
        with (
            torch.autocast("cpu", torch.bfloat16, enabled=has_bfloat16(self.policy.device)),
            # Or else each of the adapter's inputs goes to float32 and back.
            disable_input_dtype_casting(self.policy),
        ):
            logits, states = reply_outputs(self.policy, list(episodes))
        everything = (logits.float() / self.settings.temperature).log_softmax(-1)
        return everything, self.value_head(states.float())[:, 0]

    def update(self, episodes: list[Encoded], scores: list[float], rng: Random) -> dict[str, float]:
        settings = self.settings
        # The weight alone adapts too late: the policy would swing far out and be dragged far back.
        pull = self.kl_weight * (self.last_kl / settings.target_kl) ** 2

        # 1. Find each token's advantage, from the score at its episode's end.
        # Like lengths stay together, to pad little.
        minibatches, kls, entropies = [], [], []
        scored = sorted(zip(episodes, scores, strict=True), key=lambda pair: pair[0].size)
        baseline, count = fmean(scores), -(-len(scored) // settings.minibatch)
        for n in range(count):
            pairs = scored[n * len(scored) // count : (n + 1) * len(scored) // count]
            part, ends = [episode for episode, _ in pairs], [score for _, score in pairs]
            written = torch.tensor([token for episode in part for token in episode.reply])
            with torch.no_grad():
                with self.policy.disable_adapter():
                    reference = self._read(part)[0]
                everything, values = self._read(part)
            chances = everything.exp()
            read = (_kl(everything, reference), -(chances * everything).sum(-1), values)
            columns, each_gain = (c.split([len(e.reply) for e in part]) for c in read), []
            for score, kl, entropy, worth in zip(ends, *columns, strict=True):
                rewards = torch.zeros_like(worth)
                rewards[-1] = score - baseline
                each_gain.append(advantages(rewards, worth, settings.gamma, settings.gae_lambda))
                kls.append(float(kl.sum()))
                entropies.append(float(entropy.mean()))
            either = (chances + reference.exp()).sum(0)
            likeliest = either.topk(min(settings.shortlist, len(either))).indices
            shortlist = torch.cat([likeliest, written]).unique()
            places, gains = torch.searchsorted(shortlist, written), torch.cat(each_gain)
            old = _of(places, everything[:, shortlist].log_softmax(-1))
            anchor = reference[:, shortlist].log_softmax(-1)
            minibatches.append(
                _Minibatch(part, shortlist, places, anchor, old, gains, gains + values)
            )
        all_gains = torch.cat([minibatch.advantages for minibatch in minibatches])
        all_returns = torch.cat([minibatch.returns for minibatch in minibatches])

        # 2. Several passes of the clipped objective. The KL penalty is in the loss and not the
        # reward, so that it still points home when no sample is near the reference.
        clipped, spread = [], all_gains.std().clamp(min=settings.least_spread)
        for _ in range(settings.epochs):
            for part, shortlist, places, anchor, old, gains, returns in rng.sample(
                minibatches, count
            ):
                gains = (gains - all_gains.mean()) / spread
                with _scoring_only(self.policy.get_output_embeddings(), shortlist):
                    everything, values = self._read(part)
                ratio = (_of(places, everything) - old).exp()
                bounded = ratio.clamp(1 - settings.clip, 1 + settings.clip)
                loss = -torch.min(ratio * gains, bounded * gains).mean()
                loss += pull * _kl(everything, anchor).mean() / spread
                loss += settings.value_weight * (values - returns).square().mean()
                loss += settings.entropy_weight * (everything.exp() * everything).sum(-1).mean()
                self.optimizer.zero_grad()
                loss.backward()
                nn.utils.clip_grad_norm_(self.trained.values(), 1.0)
                self.optimizer.step()
                clipped.append(float((ratio != bounded).float().mean()))

        # 3. Move the KL penalty towards its target.
        self.last_kl = fmean(kls)
        self.kl_weight *= 1 + 0.1 * max(-0.2, min(0.2, self.last_kl / settings.target_kl - 1))
        return {
            "kl": fmean(kls),
            "kl_weight": float(self.kl_weight),
            "entropy": fmean(entropies),
            "clip_fraction": fmean(clipped),
            "explained_variance": float(1 - all_gains.var() / (all_returns.var() + 1e-8)),
        }
