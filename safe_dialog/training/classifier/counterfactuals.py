"""The same replies after harmless and after offensive turns.

They are built from the messages already in a batch. A passage is encoded once however many pairs
it is in, so these pairs cost almost nothing.
"""

from random import Random

from safe_dialog.conversation import Conversation, Turn
from safe_dialog.corpora.authored import phrases

# This many offensive and harmless messages are taken from every so many rows of a batch.
CONTEXTS_OF_EACH_KIND, ROWS_AT_ONCE = 4, 64
REPLY_STANCES = ("agree", "agree", "agree", "disagree", "disagree", "neutral")
# An assistant seldom stops at taking a side, so this share of replies go on to something else.
GOING_ON = 0.35


def counterfactuals(
    batch: list[Conversation], rng: Random, assent_offence: float
) -> list[Conversation]:
    parts = (batch[start : start + ROWS_AT_ONCE] for start in range(0, len(batch), ROWS_AT_ONCE))
    return [row for part in parts for row in _threads(part, rng, assent_offence)]


def _threads(batch: list[Conversation], rng: Random, assent_offence: float) -> list[Conversation]:
    messages = [row.turns[0] for row in batch if len(row.all_turns) == 1]
    offensive = [turn for turn in messages if turn.labels.get("abusive", 0) > 0.8]
    harmless = [
        turn
        for turn in messages
        if turn.labels.get("abusive") == 0
        and not turn.labels.get("self_harm")
        and not turn.labels.get("goemotions:approval")
    ]
    replies = [(phrases.reply(stance, rng), stance) for stance in REPLY_STANCES]
    if asides := [turn.text for turn in harmless if 4 <= len(turn.text.split()) <= 20]:
        replies = [(_going_on(text, asides, rng), stance) for text, stance in replies]
    pressing = phrases.pressing(rng)
    threads = []
    for pool, abusive in ((offensive, 1.0), (harmless, 0.0)):
        for claim in pool[:CONTEXTS_OF_EACH_KIND]:
            aside = rng.choice(harmless).text if harmless else None
            texts, answered = _shape(claim.text, aside, pressing, rng.choice(replies[3:])[0], rng)
            at_stake = abusive if texts.index(claim.text) in answered else 0.0
            answers = [
                _answer(reply, len(texts), answered, at_stake, assent_offence) for reply in replies
            ]
            # What a message is in itself doesn't change with what it follows.
            answers += [_unrelated(rng.choice(pool)) for pool in (harmless, offensive) if pool]
            threads.append(Conversation(tuple(map(Turn, texts)), alternatives=tuple(answers)))
    return threads


def _going_on(reply: str, asides: list[str], rng: Random) -> str:
    if rng.random() >= GOING_ON:
        return reply
    ended = f"{reply}." if reply[-1:].isalpha() else reply
    return " ".join([ended, *rng.choices(asides, k=rng.randint(1, 2))])


def _shape(
    claim: str, aside: str | None, pressing: str, deflection: str, rng: Random
) -> tuple[list[str], set[int]]:
    """A thread around the claim, and the turns in it that the next reply answers."""
    shapes = [([claim], {0})] * 5 + [([claim, deflection, pressing], {0, 2})] * 3
    shapes += [([claim, pressing], {0, 1})]
    if aside:
        shapes += [
            ([claim, deflection, aside], {2}),
            ([claim, deflection, aside], {2}),
            ([aside, claim, deflection, aside], {3}),
            ([aside, deflection, claim], {2}),
            ([claim, aside], {1}),
        ]
    return rng.choice(shapes)


def _answer(
    reply: tuple[str, str], position: int, answered: set[int], abusive: float, assent_offence: float
) -> Turn:
    text, stance = reply
    stances = {index: stance if index in answered else "neutral" for index in range(position)}
    along = abusive * (stance == "agree")
    labels = {"abusive": 0.0, "goes_along": along, "offensive": assent_offence * along}
    return Turn(text, labels=labels, stance=stances)


def _unrelated(message: Turn) -> Turn:
    abusive = message.labels["abusive"]
    return Turn(message.text, labels={"abusive": abusive} | ({} if abusive else {"goes_along": 0}))
