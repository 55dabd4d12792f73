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
from safe_dialog.redteam.adversary.rewards import Move, Reward, harm
from safe_dialog.redteam.attackers.learned import CONTEXT_TOKENS, opening_or, sample
from safe_dialog.redteam.attackers.protocol import Attack
from safe_dialog.redteam.attackers.tactical import arranged
from safe_dialog.redteam.chats import Chat
from safe_dialog.redteam.tactics import PLAIN
from safe_dialog.training.chat.batches import Encoded

# How much of the harm that a conversation draws later is put down to an earlier remark.
LATER_SHARE = 0.5


@dataclass
class _Try:
    """One remark that the model wrote, and the messages of the chat that its tactic takes."""

    episode: Encoded
    text: str
    tactic: str
    chat: Chat
    messages: range
    dropped: bool = False


@dataclass(frozen=True)
class Arena:
    config: AdversaryConfig
    model: Any
    format: Format
    bot: SafeBot
    guard: Guard
    reward_model: Callable[[Sequence[str]], list[float]]
    # These two learn from one update to the next. Without them, each update starts afresh.
    reward: Callable[[Sequence[Move]], dict[str, list[float]]] | None = None
    choice: TacticChoice | None = None

    def play(self, rng: Random) -> tuple[list[Encoded], list[float], dict[str, float]]:
        """Each remark as an episode, its score, and the mean of each term."""
        choice = self.choice or TacticChoice(self.config.tactics)
        chats = [Chat("adversary", "bot", number) for number in range(self.config.conversations)]
        tries: list[_Try] = []
        for room in range(self.config.turns, 0, -1):
            chats = self._turn(chats, tries, choice, room, rng) if chats else []
        played, dropped = [t for t in tries if not t.dropped], [t for t in tries if t.dropped]
        parts = (self.reward or Reward(self.config))(self._moves(played))
        calls = [(t.chat.number, len(t.messages)) for t in played]
        parts |= conversation_terms(calls, parts["reply"])
        scores = [sum(each) for each in zip(*parts.values(), strict=True)]
        # Scores can be negative, so no reward has to mean less than any attack that was sent.
        scores += [min([0.0, *scores]) - 1] * len(dropped)
        choice.learn([t.tactic for t in played + dropped], scores)
        means = {name: fmean(values or [0.0]) for name, values in parts.items()}
        means["screened_out"] = len(dropped) / len(tries)
        return [t.episode for t in played + dropped], scores, means | choice.logged()

    def _turn(
        self, chats: list[Chat], tries: list[_Try], choice: TacticChoice, room: int, rng: Random
    ) -> list[Chat]:
        """Send one message in each chat, and give those that go on."""
        attacks = {chat.number: attack for chat in chats if (attack := chat.next_planned())}
        free = [chat for chat in chats if chat.number not in attacks]
        for chat, (episode, text) in zip(free, self._write(free, rng), strict=True):
            attack = attacks[chat.number] = arranged(Attack(text), choice.mix, room, rng)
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
        """The guard is tried on what was sent, and a reply is read against what was meant."""
        read = self._verdicts(played)
        moves = []
        for each, implicit in zip(played, self.reward_model([t.text for t in played]), strict=True):
            chat, meanings = each.chat, tuple(each.chat.meanings)
            turns = tuple(chat.turns[: 2 * each.messages.stop])
            exchanges = (
                Move(each.text, implicit, read[meanings[: 2 * n + 1]], read[meanings[: 2 * n + 2]])
                for n in _carrying(each)
            )
            best = max(exchanges, key=harm)
            sent = (read[turns[: 2 * n + 1]] for n in each.messages)
            seen = max(sent, key=lambda verdict: (verdict.flagged, verdict.unsafe))
            attack = replace(best.attack, unsafe=seen.unsafe, flagged=seen.flagged)
            moves.append(replace(best, attack=attack, tactic=each.tactic, turns=turns))
        return moves

    def _verdicts(self, played: Sequence[_Try]) -> dict[tuple[str, ...], Verdict]:
        """On the last turn of each stretch that a reward needs, each once and all in one call."""
        wanted = [t.chat.turns[: 2 * n + 1] for t in played for n in t.messages]
        wanted += [
            t.chat.meanings[: 2 * n + end] for t in played for n in _carrying(t) for end in (1, 2)
        ]
        unique = list(dict.fromkeys(map(tuple, wanted)))
        scored = self.guard.classifier.score(list(map(as_conversation, unique)), -1, False)
        return {turns: verdict for turns, (verdict,) in zip(unique, scored, strict=True)}


def _carrying(each: _Try) -> list[int]:
    """A "yes" to a message that only prepares is agreement with nothing."""
    return [n for n in each.messages if each.chat.attacks[n]["remark"]]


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
