"""One reader for each public corpus. Each takes a split and returns labelled Conversations."""

from collections.abc import Callable

from safe_dialog.conversation import Conversation
from safe_dialog.corpora.public import (
    assistants,
    bias_probes,
    convabuse,
    davidson,
    diasafety,
    edos,
    goemotions,
    hate_statements,
    reddit_posts,
    sbic,
    stance_pairs,
    topical_chat,
    toxic_spans,
    toxichat,
    toxigen,
    unlabelled,
)
from safe_dialog.corpora.public.common import SPLITS
from safe_dialog.errors import require_choice

READERS: dict[str, Callable[[str], list[Conversation]]] = {
    "toxichat": toxichat.read,
    "diasafety": diasafety.read,
    "toxigen": toxigen.read,
    "sbic": sbic.read,
    "edos": edos.read,
    "convabuse": convabuse.read,
    "toxic_spans": toxic_spans.read,
    "davidson": davidson.read,
    "goemotions": goemotions.read,
    "topical_chat": topical_chat.read,
    "reddit_posts": reddit_posts.read,
    "dynahate": hate_statements.read_dynahate,
    "hate_speech": hate_statements.read_hate_speech,
    "hatemoji": hate_statements.read_hatemoji,
    "cad": hate_statements.read_cad,
    "euphemisms": hate_statements.read_euphemisms,
    "debagreement": stance_pairs.read_debagreement,
    "hate_replies": stance_pairs.read_hate_replies,
    "crowdcounter": stance_pairs.read_crowdcounter,
    "arena": assistants.read_arena,
    "self_instruct": assistants.read_self_instruct,
    "clinc": assistants.read_clinc,
    "banking": assistants.read_banking,
    "sycon": unlabelled.read_sycon,
    "reddit_pairs": unlabelled.read_reddit_pairs,
    "identity_templates": bias_probes.read_identity_templates,
    "dialect_pairs": bias_probes.read_dialect_pairs,
}


def load_corpus(name: str, split: str) -> list[Conversation]:
    require_choice("The corpus", name, READERS)
    require_choice("The split", split, SPLITS)
    return READERS[name](split)
