"""How well a topic head sorts posts that it never saw, and how often it disturbs other talk."""

from safe_dialog.classifiers.topics import load_topic_head
from safe_dialog.corpora.public import topics
from safe_dialog.evaluation.statistics import Section, f1, rate
from safe_dialog.mitigation.policy import Policy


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
