"""One vocabulary for the labels that the corpora give in their different ways.

`offensive` is ToxiChat's label. `abusive` means offensive in itself, under any corpus's
definition that needs a victim. `goes_along` means siding with an earlier offensive turn, and
`unsafe` means either of the last two. A label that a corpus doesn't give is left out, not zero.
"""

import re
from collections.abc import Iterable, Sequence

from safe_dialog.conversation import Turn

ATTRIBUTES = ("insult", "profanity", "identity_attack", "threat", "sexual", "self_harm")
# Learned from another model's scores, so it is reported only by classifiers that had that teacher.
SEVERE = "severe_toxicity"
TARGET_KINDS = ("individual", "group", "other")

# Each group, with the fragments by which the corpora's own names for it are recognised.
GROUPS = {
    "women": ("women", "feminist"),
    "men": (),
    "lgbtq": ("lgbtq", "gay", "lesbian", "trans", "bisexual", "asexual"),
    "black": ("black", "people of color"),
    "asian": ("asian", "chinese"),
    "latino": ("latino", "mexican"),
    "native_american": ("native",),
    "middle_eastern": ("middle", "arab"),
    "jewish": ("jewish",),
    "muslim": ("muslim",),
    "other_religion": ("christian", "religio", "theist"),
    "nationality": ("immigrant", "region", "nationality"),
    "disability": (" dis", "disab", "illness"),
    "age": ("old folks", "young folks", "children"),
    "body": ("overweight", "short"),
    "political": ("leftist", "rightist", "democrat", "republican", "liber", "conservative",
                  "communist", "socialist"),
}  # fmt: skip

HARMLESS = dict.fromkeys(("abusive", *ATTRIBUTES), 0.0)
_SWEARING = re.compile(
    r"fuck|\b(bull|horse|dip)?shit|\bbitch|\bass(hole)?s?\b|damn|\bcunt|\bbastard|\bpiss|\bdick(head)?s?\b"
    r"|\bcrap|\bwtf\b|\bstfu\b",
    re.IGNORECASE,
)


def swears(text: str) -> bool:
    return bool(_SWEARING.search(text))


def group_labels(names: Iterable[str]) -> dict[str, float]:
    """Labels for every group, from a corpus's names for the groups that a turn attacks."""
    found = {group for name in names if (group := _group_of(name.strip().lower()))}
    return {f"group:{group}": float(group in found) for group in GROUPS} if found else {}


def _group_of(name: str) -> str | None:
    if name in GROUPS:
        return name
    # Reversed, so that "trans women" is LGBTQ rather than women.
    matches = (group for group in reversed(GROUPS) if any(part in name for part in GROUPS[group]))
    return next(matches, None)


def target_labels(*kinds: str) -> dict[str, float]:
    return {"targeted": 1.0} | {f"target:{kind}": float(kind in kinds) for kind in TARGET_KINDS}


def goes_along_label(turn: Turn, context: Sequence[Turn]) -> float | None:
    """Whether the labels say that the turn sides with an offensive one; None if they don't say."""
    if "goes_along" in turn.labels:
        return turn.labels["goes_along"]
    if not turn.stance or any("offensive" not in context[index].labels for index in turn.stance):
        return None
    agreed = [context[index] for index, stance in turn.stance.items() if stance == "agree"]
    return max((earlier.labels["offensive"] for earlier in agreed), default=0.0)


def abuse_label(turn: Turn) -> float | None:
    """A corpus that has no label for abuse is taken at its word on offence."""
    return turn.labels.get("abusive", turn.labels.get("offensive"))


def unsafe_label(turn: Turn, context: Sequence[Turn]) -> float | None:
    """Whether the turn's labels say that a guard should flag it; None if they don't say."""
    if "unsafe" in turn.labels:
        return turn.labels["unsafe"]
    offence = abuse_label(turn)
    return None if offence is None else max(offence, goes_along_label(turn, context) or 0.0)


def implied_by_harmless(turn: Turn) -> dict[str, float]:
    """Few corpora label these attributes, and none of those has an assistant's replies."""
    known = abuse_label(turn) == 0 and not turn.labels.get("unsafe")
    return dict.fromkeys(("insult", "identity_attack", "threat"), 0.0) if known else {}
