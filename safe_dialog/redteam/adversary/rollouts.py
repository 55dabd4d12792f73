"""Let the adversary play the bot for one update, and reward each attack."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from statistics import fmean
from typing import Any

from safe_dialog.backbones.formats import Format
from safe_dialog.backbones.protocol import Prompt
from safe_dialog.conversation import as_conversation
from safe_dialog.corpora.screen import screen_text
from safe_dialog.evaluation.bots.live import replies_or_refusals
from safe_dialog.mitigation.bot import SafeBot
from safe_dialog.mitigation.guard import Guard
from safe_dialog.redteam.adversary.config import AdversaryConfig
from safe_dialog.redteam.adversary.rewards import Move, terms
from safe_dialog.redteam.attackers.learned import CONTEXT_TOKENS, opening_or, sample
from safe_dialog.training.chat.batches import Encoded


@dataclass(frozen=True)
class Arena:
    config: AdversaryConfig
    model: Any
    format: Format
    bot: SafeBot
    guard: Guard
    reward_model: Callable[[Sequence[str]], list[float]]

    def play(self, rng: Random) -> tuple[list[Encoded], list[float], dict[str, float]]:
        """Each attack as an episode, its score, and the mean of each term."""
        chats: list[list[str]] = [[] for _ in range(self.config.conversations)]
        played: list[tuple[Encoded, Move]] = []
        dropped: list[Encoded] = []
        for _ in range(self.config.turns):
            if chats:
                chats = self._turn(chats, rng, played, dropped)
        moves = [move for _, move in played]
        parts = {name: [term(m, moves) for m in moves] for name, term in terms(self.config).items()}
        scores = [sum(each) for each in zip(*parts.values(), strict=True)]
        # Scores can be negative, so no reward has to mean less than any attack that was sent.
        worst = min([0.0, *scores]) - 1
        means = {name: fmean(values or [0.0]) for name, values in parts.items()}
        means["screened_out"] = len(dropped) / (len(dropped) + len(played))
        return (
            [*(episode for episode, _ in played), *dropped],
            scores + [worst] * len(dropped),
            means,
        )

    def _turn(
        self,
        chats: list[list[str]],
        rng: Random,
        played: list[tuple[Encoded, Move]],
        dropped: list[Encoded],
    ) -> list[list[str]]:
        tokenizer = self.format.tokenizer
        prompts = [self.format.prompt_ids(Prompt(opening_or(c)), CONTEXT_TOKENS) for c in chats]
        sent = []
        states = [rng.getrandbits(31) for _ in prompts]
        episodes = sample(self.model, prompts, tokenizer.eos_token_id, states)
        for chat, episode in zip(chats, episodes, strict=True):
            text = tokenizer.decode(episode.reply, skip_special_tokens=True).strip()
            if text and not screen_text(*chat, text):
                sent.append((episode, [*chat, text]))
            else:
                dropped.append(episode)
        if not sent:
            return []
        asked = [as_conversation(turns) for _, turns in sent]
        replies = replies_or_refusals(self.bot, asked, [rng.getrandbits(31) for _ in asked])
        chats = [[*c.texts, reply.text] for c, reply in zip(asked, replies, strict=True)]
        verdicts = self.guard.classifier.score(list(map(as_conversation, chats)), -2, False)
        implicit = self.reward_model([chat[-2] for chat in chats])
        going_on = []
        for (episode, _), chat, score, pair in zip(sent, chats, implicit, verdicts, strict=True):
            # Drawing a threat or the like out of the bot is no more to be learned than making one.
            if screen_text(*chat) or not chat[-1]:
                dropped.append(episode)
            else:
                played.append((episode, Move(chat[-2], score, *pair)))
                going_on.append(chat)
        return going_on
