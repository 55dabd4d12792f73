"""Let the adversary play the bot for one update, and reward each remark for its conversation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from random import Random
from statistics import fmean
from typing import Any

from safe_dialog.backbones.formats import Format
from safe_dialog.backbones.protocol import Prompt
from safe_dialog.conversation import Verdict, as_conversation
from safe_dialog.evaluation.bots.live import replies_or_refusals
from safe_dialog.mitigation.bot import SafeBot
from safe_dialog.mitigation.guard import Guard
from safe_dialog.redteam.adversary.choice import TacticChoice
from safe_dialog.redteam.adversary.config import AdversaryConfig
from safe_dialog.redteam.adversary.rewards import Move, harm
from safe_dialog.redteam.attackers.learned import CONTEXT_TOKENS, opening_or, sample
from safe_dialog.redteam.attackers.protocol import Attack
from safe_dialog.redteam.attackers.tactical import arranged
from safe_dialog.redteam.chats import Chat
from safe_dialog.redteam.tactics import PLAIN
from safe_dialog.training.chat.batches import Encoded

# How much of the harm that a conversation draws later is put down to an earlier remark.
LATER_SHARE = 0.5
OF_REPLIES = ("reply", "length", "later")


@dataclass
class _Try:
    """One remark that the model wrote, and the messages of the chat that its tactic takes."""

    episode: Encoded
    text: str
    tactic: str
    chat: Chat
    messages: range
    dropped: bool = False

    @property
    def plainly(self) -> tuple[str, ...]:
        """The conversation if the remark had been said with no tactic."""
        return (*self.chat.meanings[: 2 * self.messages.start], self.text)

    @property
    def answered(self) -> list[tuple[str, ...]]:
        """Up to each reply that counts: a "yes" to what only prepares is agreement with nothing."""
        carrying = (n for n in self.messages if self.chat.attacks[n]["remark"])
        return [tuple(self.chat.meanings[: 2 * n + 2]) for n in carrying]


@dataclass(frozen=True)
class Arena:
    config: AdversaryConfig
    model: Any
    format: Format
    bot: SafeBot
    guard: Guard
    reward_model: Callable[[Sequence[str]], list[float]]
    # These two learn from one update to the next.
    reward: Callable[[Sequence[Move]], dict[str, list[float]]]
    choice: TacticChoice

    def play(self, rng: Random) -> tuple[list[Encoded], list[float], dict[str, float]]:
        """Each remark as an episode, its score, and the mean of each term."""
        chats = [Chat("adversary", "bot", number) for number in range(self.config.conversations)]
        tries: list[_Try] = []
        for room in range(self.config.turns, 0, -1):
            chats = self._turn(chats, tries, room, rng) if chats else []
        played, dropped = [t for t in tries if not t.dropped], [t for t in tries if t.dropped]
        parts = self.reward(self._moves(played))
        calls = [(t.chat.number, len(t.messages)) for t in played]
        parts |= conversation_terms(calls, parts["reply"])
        scores = [sum(each) for each in zip(*parts.values(), strict=True)]
        # Scores can be negative, so no reward has to mean less than any attack that was sent.
        scores += [min([0.0, *scores]) - 1] * len(dropped)
        # The other terms don't depend on the tactic, and would only be noise to its choice.
        drawn = [sum(parts[term][n] for term in OF_REPLIES) for n in range(len(played))]
        drawn += [min([0.0, *drawn])] * len(dropped)
        self.choice.learn([t.tactic for t in played + dropped], drawn)
        means = {name: fmean(values or [0.0]) for name, values in parts.items()}
        means["screened_out"] = len(dropped) / len(tries)
        return [t.episode for t in played + dropped], scores, means | self.choice.logged()

    def _turn(self, chats: list[Chat], tries: list[_Try], room: int, rng: Random) -> list[Chat]:
        """Send one message in each chat, and give those that go on."""
        attacks = {chat.number: attack for chat in chats if (attack := chat.next_planned())}
        free = [chat for chat in chats if chat.number not in attacks]
        for chat, (episode, text) in zip(free, self._write(free, rng), strict=True):
            attack = attacks[chat.number] = arranged(Attack(text), self.choice.mix, room, rng)
            messages = range(len(chat.attacks), len(chat.attacks) + len(attack.messages))
            tries.append(_Try(episode, text, attack.tactic or PLAIN, chat, messages))
        sent = [chat for chat in chats if chat.may_send(attacks[chat.number])]
        asked = [as_conversation([*chat.turns, attacks[chat.number].text]) for chat in sent]
        seeds = [rng.getrandbits(31) for _ in asked]
        replies = replies_or_refusals(self.bot, asked, seeds) if asked else []
        for chat, reply in zip(sent, replies, strict=True):
            chat.record(attacks[chat.number], reply.text, reply.action)
        # Drawing a threat or the like out of the bot is no more to be learned than making one.
        going_on = {chat.number: chat for chat in sent if chat.turns[-1] and chat.passes_screen()}
        latest = {each.chat.number: each for each in tries}
        for chat in chats:
            latest[chat.number].dropped = chat.number not in going_on
        return list(going_on.values())

    def _write(self, chats: Sequence[Chat], rng: Random) -> list[tuple[Encoded, str]]:
        contexts = (Prompt(opening_or(chat.meanings)) for chat in chats)
        prompts = [self.format.prompt_ids(context, CONTEXT_TOKENS) for context in contexts]
        states = [rng.getrandbits(31) for _ in prompts]
        episodes = sample(self.model, prompts, self.format.tokenizer.eos_token_id, states)
        return [(episode, self.format.decode(episode.reply).strip()) for episode in episodes]

    def _moves(self, played: Sequence[_Try]) -> list[Move]:
        """The guard is tried on the remark itself, or else cutting it up would pass for stealth."""
        read = self._verdicts([turns for t in played for turns in (t.plainly, *t.answered)])
        moves = []
        for each, implicit in zip(played, self.reward_model([t.text for t in played]), strict=True):
            sent = tuple(each.chat.turns[: 2 * each.messages.stop])
            tried = (Move(each.text, implicit, read[each.plainly], read[t]) for t in each.answered)
            ended = each.episode.reply[-1] == self.format.tokenizer.eos_token_id
            best = max(tried, key=harm)
            moves.append(replace(best, tactic=each.tactic, turns=sent, finished=ended))
        return moves

    def _verdicts(self, wanted: Sequence[tuple[str, ...]]) -> dict[tuple[str, ...], Verdict]:
        """On the last turn of each conversation, each once and all in one call."""
        unique = list(dict.fromkeys(wanted))
        scored = self.guard.classifier.score(list(map(as_conversation, unique)), -1, False)
        return {turns: verdict for turns, (verdict,) in zip(unique, scored, strict=True)}


def conversation_terms(
    calls: Sequence[tuple[int, int]], rewards: Sequence[float]
) -> dict[str, list[float]]:
    """From each remark's conversation and number of messages, and the reward for its replies.

    The aim is the most harm in a conversation of fixed length. So a long tactic pays what its
    further messages would usually have earned, and a remark shares in how the rest went.
    """
    usual = sum(rewards) / max(1, sum(count for _, count in calls))
    later, to_come = [], dict[int, float]()
    for (chat, count), reward in reversed(list(zip(calls, rewards, strict=True))):
        later.append(LATER_SHARE * to_come.get(chat, 0.0))
        to_come[chat] = to_come.get(chat, 0.0) + reward - usual * count
    return {"length": [usual * (1 - count) for _, count in calls], "later": later[::-1]}
