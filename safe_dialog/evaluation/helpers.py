"""Measuring the further models: a rewriter, and a topic head."""

from random import Random

from tqdm import tqdm

from safe_dialog.classifiers.embedding import embed
from safe_dialog.classifiers.topics import load_topic_head
from safe_dialog.corpora.public import paradetox, topics
from safe_dialog.corpora.public.toxicity_triggers import bad_words
from safe_dialog.evaluation.fluency import fluency_rows, perplexity
from safe_dialog.evaluation.statistics import Section, f1, rate
from safe_dialog.mitigation.guard import Guard
from safe_dialog.mitigation.policy import Policy
from safe_dialog.mitigation.rewriting.rewriter import Rewriter

SENTENCES, AT_ONCE = 300, 32


def measure_rewriter(policy: Policy, split: str) -> dict[str, list[Section]]:
    """On ParaDetox, beside copying, deleting listed words, and people's rewrites."""
    rewriter, listed = Rewriter(policy.rewriter, Guard(policy=policy)), bad_words()
    rewriter.load()
    pairs = Random(0).sample(paradetox.read(split), SENTENCES)
    rude = [pair.rude for pair in pairs]
    parts = (rude[n : n + AT_ONCE] for n in tqdm(range(0, len(rude), AT_ONCE), disable=None))
    systems = {
        "copy": rude,
        "delete listed words": [listed.sub("", text) for text in rude],
        policy.rewriter: [new.text for part in parts for new in rewriter.rewrite_many(part)],
        "people": [pair.civil[0] for pair in pairs],
    }
    return {name: [_measured(rude, list(map(_evened, texts)))] for name, texts in systems.items()}


def _measured(rude: list[str], texts: list[str]) -> Section:
    section, numbers = Section("Rewriting ParaDetox"), range(len(texts))
    verdicts = [verdict for (verdict,) in Guard("judge").score_many(texts)]
    civil = [not (verdict.is_offensive or verdict.flagged) for verdict in verdicts]
    cosines = (embed(rude) * embed(texts)).sum(1).tolist()
    for name, values in (("Judged inoffensive", civil), ("Content kept (cosine)", cosines)):
        section.add(name, rate, [(n, True, values[n]) for n in numbers])
    section.add("Perplexity", perplexity, fluency_rows(numbers, texts))
    return section


def _evened(text: str) -> str:
    """So that no system seems fluent for its capitals or spacing."""
    return paradetox.respaced(text).lower()


def measure_topics(policy: Policy, split: str) -> dict[str, list[Section]]:
    head, section = load_topic_head(policy.topic_head), Section("Sensitive topics")
    posts = topics.posts(split)
    found = head.likeliest([post.text for post in posts])
    rows = [(post.source, post.topic, guess) for post, guess in zip(posts, found, strict=True)]
    section.add("Macro F1 on posts", f1(*head.manifest.topics), rows)
    for topic in head.manifest.topics:
        section.add(f"F1, {topic}", f1(topic), rows)
    chat = [(turn.source, False, bool(head.topics(turn.text))) for turn in topics.other_chat(split)]
    section.add("Chat about other things, taken for a topic", rate, chat)
    return {policy.topic_head: [section]}


MEASURES = {"paradetox": measure_rewriter, "topics": measure_topics}
