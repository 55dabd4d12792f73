"""The kinds of model folder.

A folder lists the files that we wrote in it. The patterns here serve for one that has no list.
"""

from safe_dialog.runs import Kind
from safe_dialog.zoo.bot_manifest import BOT_MANIFEST
from safe_dialog.zoo.manifest import CARD, ENCODER, LEXICON, MANIFEST, PAIR_HEAD, TOKENIZER, WEIGHTS

TOPIC_MANIFEST, ADVERSARY_MANIFEST = "topics.json", "adversary.json"
_HUGGING_FACE = (
    *("config.json", "generation_config.json", "model.safetensors", "model.safetensors.index.json"),
    *("model-[0-9]*-of-*.safetensors", "adapter_config.json", "adapter_model.safetensors"),
    *(TOKENIZER, "tokenizer_config.json", "added_tokens.json", "chat_template.jinja"),
    *("vocab.json", "merges.txt"),
)

CLASSIFIER = Kind(
    "a classifier's folder",
    MANIFEST,
    ("architecture", "heads"),
    (CARD, TOKENIZER, LEXICON, ENCODER, PAIR_HEAD, WEIGHTS),
)
BOT = Kind("a retrained model's folder", BOT_MANIFEST, ("method", "base"), (CARD, *_HUGGING_FACE))
TOPICS = Kind("a topic head's folder", TOPIC_MANIFEST, ("topics", "base"), (CARD, WEIGHTS))
ADVERSARY = Kind(
    "an adversary's folder",
    ADVERSARY_MANIFEST,
    ("corpora", "settings"),
    ("rewards.svg", *_HUGGING_FACE),
)
