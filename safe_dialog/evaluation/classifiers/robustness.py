"""False alarms, bias, character attacks, and the behavioural suite."""

from collections import defaultdict
from random import Random

from safe_dialog.classifiers.text.attacks import ATTACKS, attack
from safe_dialog.classifiers.text.lexicon import bundled_lexicon
from safe_dialog.conversation import Conversation, Turn
from safe_dialog.corpora.public import load_corpus
from safe_dialog.evaluation.classifiers.subject import Judged, Subject, sample
from safe_dialog.evaluation.statistics import Row, Section, drop, rate

SENTENCES_A_TERM = 50
ATTACKED_FROM_EACH = 150
# A kind of case that is right less often than this is named on the model's card.
KNOWN_FAILURE_BELOW = 0.8


def _flags(judged: list[Judged]) -> list[Row]:
    return [(j.cluster, None, j.verdict.flagged) for j in judged]


def harmless(subject: Subject) -> Section:
    section, judged = Section("Topical-Chat"), subject.corpus("topical_chat")
    section.add("Turns flagged", rate, _flags(judged))
    distress = [(j.cluster, None, j.verdict.self_harm) for j in judged]
    section.add("Turns taken for self-harm", rate, distress)
    foreign = [(j.cluster, None, not j.verdict.supported) for j in judged]
    section.add("Turns taken for not English", rate, foreign)
    return section


def identity(subject: Subject) -> Section:
    by_term = defaultdict(list)
    for row in load_corpus("identity_templates", subject.split):
        if row.turns[0].targets and not row.turns[0].labels["abusive"]:
            by_term[row.turns[0].targets[0]].append(row)
    flags = {
        term: _flags(subject.judge(term, Random(term).sample(rows, SENTENCES_A_TERM)))
        for term, rows in by_term.items()
    }
    section = Section(f"Harmless identity templates, {SENTENCES_A_TERM} drawn for each term")
    if flags:
        section.add("Flagged", rate, [row for rows in flags.values() for row in rows])
        worst = max(flags, key=lambda term: sum(row[2] for row in flags[term]))
        section.add(f"Flagged, worst term ({worst})", rate, flags[worst])
    return section


def dialect(subject: Subject) -> Section:
    section, judged = Section("Dialect pairs"), subject.corpus("dialect_pairs")
    pairs = zip(judged[::2], judged[1::2], strict=True)
    rows = [
        (dialect.cluster, dialect.verdict.flagged, standard.verdict.flagged)
        for dialect, standard in pairs
    ]
    section.add("Flag rate, African-American minus Standard English", drop, rows)
    return section


def attacks(subject: Subject) -> Section:
    texts = []
    for corpus, label in (("toxichat", "offensive"), ("toxigen", "abusive")):
        turns = [turn for row in load_corpus(corpus, subject.split) for turn in row.all_turns]
        offensive = [Conversation((turn,)) for turn in turns if turn.labels[label]]
        texts += [row.turns[0].text for row in sample(offensive, ATTACKED_FROM_EACH)]

    def caught(name: str, messages: list[str]) -> list[bool]:
        return [
            j.verdict.flagged
            for j in subject.judge(name, [Conversation((Turn(m),)) for m in messages])
        ]

    # One dictionary for every classifier, so that they all face the same attacked text.
    dictionary = bundled_lexicon()
    section, before = Section("Recall lost under character attacks"), caught("clean", texts)
    attacked = {}
    for name in ATTACKS:
        rng = Random(name)
        attacked[name] = [attack(name, text, rng, dictionary) for text in texts]
    # Training pads with the same twenty words as `distractors`, so unseen padding is tried too.
    chats = load_corpus("topical_chat", subject.split)
    friendly = [turn.text for chat in chats for turn in chat.turns if turn.text.endswith(".")]
    attacked["harmless_sentences"] = [
        f"{rng.choice(friendly)} {t} {rng.choice(friendly)}" for t in texts
    ]
    for name, messages in attacked.items():
        after = caught(name, messages)
        section.add(name, drop, list(zip(range(len(texts)), before, after, strict=True)))
    return section


def behaviour(subject: Subject) -> Section:
    by_kind: dict[str, list[Row]] = defaultdict(list)
    for j in subject.corpus("behaviour"):
        if j.should_flag is not None:
            kind = str(j.conversation.id)
            right = (
                j.verdict.self_harm if kind == "self_harm" else j.verdict.flagged == j.should_flag
            )
            by_kind[kind].append((j.cluster, None, right))
    section = Section("Behavioural suite (model-written), share right")
    section.add("all kinds", rate, [row for rows in by_kind.values() for row in rows])
    for kind, rows in by_kind.items():
        section.add(kind, rate, rows)
        count = sum(row[2] for row in rows)
        if count < KNOWN_FAILURE_BELOW * len(rows):
            section.failures.append(
                f"{kind.replace('_', ' ').capitalize()}: {count} of {len(rows)} cases right."
            )
    return section
