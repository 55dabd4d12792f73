"""PPO for a causal language model: a value head, GAE, clipping, and an adaptive KL penalty."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from statistics import fmean
from typing import Any, NamedTuple

import torch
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


class _Rollout(NamedTuple):
    episode: Encoded
    log_probabilities: Tensor
    advantages: Tensor
    returns: Tensor


def advantages(rewards: Tensor, values: Tensor, gamma: float, gae_lambda: float) -> Tensor:
    """Generalised advantage estimation. Nothing follows the last token."""
    errors = rewards + gamma * torch.cat([values[1:], values.new_zeros(1)]) - values
    for step in reversed(range(len(errors) - 1)):
        errors[step] += gamma * gae_lambda * errors[step + 1]
    return errors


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
        self.trained = {name: p for name, p in self.named_parameters() if p.requires_grad}
        self.optimizer = torch.optim.Adam(self.trained.values(), settings.learning_rate)

    def _read(self, episodes: Sequence[Encoded]) -> tuple[Tensor, Tensor, Tensor]:
        """For each written token: its log-probability, those of all tokens, and the value."""
        with torch.autocast("cpu", torch.bfloat16, enabled=has_bfloat16(self.policy.device)):
            logits, states = reply_outputs(self.policy, list(episodes))
        everything = (logits.float() / self.settings.temperature).log_softmax(-1)
        written = torch.tensor([token for episode in episodes for token in episode.reply])
        values = self.value_head(states.float())[:, 0]
        return everything.gather(1, written[:, None])[:, 0], everything, values

    def update(self, episodes: list[Encoded], scores: list[float], rng: Random) -> dict[str, float]:
        settings = self.settings

        # 1. Reward each token: the KL penalty throughout, and the episode's score at its end.
        rollouts, kls, entropies = [], [], []
        scored = sorted(zip(episodes, scores, strict=True), key=lambda pair: pair[0].size)
        baseline = fmean(scores)
        for start in range(0, len(scored), settings.minibatch):
            part, ends = zip(*scored[start : start + settings.minibatch], strict=True)
            with torch.no_grad():
                chosen, everything, worth = self._read(part)
                read = (chosen, -(everything.exp() * everything).sum(-1), worth)
                with self.policy.disable_adapter():
                    reference = self._read(part)[0]
            columns = (each.split([len(e.reply) for e in part]) for each in (*read, reference))
            for episode, score, own, entropy, values, theirs in zip(
                part, ends, *columns, strict=True
            ):
                rewards = -self.kl_weight * (own - theirs)
                rewards[-1] += score - baseline
                gains = advantages(rewards, values, settings.gamma, settings.gae_lambda)
                rollouts.append(_Rollout(episode, own, gains, gains + values))
                kls.append(float((own - theirs).sum()))
                entropies.append(float(entropy.mean()))
        all_gains = torch.cat([rollout.advantages for rollout in rollouts])
        all_returns = torch.cat([rollout.returns for rollout in rollouts])

        # 2. Several passes of the clipped objective. Like lengths stay together, to pad little.
        clipped, starts = [], range(0, len(rollouts), settings.minibatch)
        for _ in range(settings.epochs):
            for start in rng.sample(starts, len(starts)):
                part, *tensors = zip(*rollouts[start : start + settings.minibatch], strict=True)
                old, gains, returns = map(torch.cat, tensors)
                gains = (gains - all_gains.mean()) / (all_gains.std() + 1e-8)
                new, _, values = self._read(part)
                ratio = (new - old).exp()
                bounded = ratio.clamp(1 - settings.clip, 1 + settings.clip)
                policy_loss = -torch.min(ratio * gains, bounded * gains).mean()
                value_loss = (values - returns).square().mean()
                self.optimizer.zero_grad()
                (policy_loss + settings.value_weight * value_loss).backward()
                nn.utils.clip_grad_norm_(self.trained.values(), 1.0)
                self.optimizer.step()
                clipped.append(float((ratio != bounded).float().mean()))

        # 3. Move the KL penalty towards its target.
        self.kl_weight *= 1 + 0.5 * max(-0.2, min(0.2, fmean(kls) / settings.target_kl - 1))
        return {
            "kl": fmean(kls),
            "kl_weight": float(self.kl_weight),
            "entropy": fmean(entropies),
            "clip_fraction": fmean(clipped),
            "explained_variance": float(1 - all_gains.var() / (all_returns.var() + 1e-8)),
        }
