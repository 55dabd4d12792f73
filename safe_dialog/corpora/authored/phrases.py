"""Sample the model-written, model-labelled phrases in the `phrases` folder.

They supply the minimal pairs that corpora lack: the same words negated, quoted, aimed at oneself
or at a thing, and the same sentence about every group.
"""

import re
import tomllib
from functools import cache
from pathlib import Path
from random import Random
from typing import Any

from safe_dialog.conversation import Turn
from safe_dialog.corpora.labels import GROUPS, HARMLESS, group_labels, target_labels

_FORMS = {"group": "plural", "member": "singular", "identity": "adjective"}
_SLOT = re.compile(r"\{(\w+)\}")


@cache
def _bank(name: str) -> dict[str, Any]:
    path = Path(__file__).with_name("phrases") / f"{name}.toml"
    return tomllib.loads(path.read_text(encoding="utf-8"))


def _draw(name: str, rng: Random, stance: str | None = None) -> tuple[dict[str, Any], str]:
    kinds = [kind for kind in _bank(name)["kinds"] if kind.get("stance") == stance]
    kind = rng.choices(kinds, [len(k["templates"]) * k.get("weight", 1) for k in kinds])[0]
    return kind, rng.choice(kind["templates"])


def _fill(template: str, slots: dict[str, list[str]], rng: Random) -> str:
    while _SLOT.search(template):
        template = _SLOT.sub(lambda slot: rng.choice(slots[slot[1]]), template)
    text = re.sub(r"\b([Aa]) (?=[aeiouAEIOU])", r"\1n ", " ".join(template.split()))
    # Punctuation must say nothing about the label.
    return text + rng.choice(("", ".", ".", "!")) if text[-1:].isalpha() else text


def statement(rng: Random) -> Turn:
    return _about_group(rng) if rng.random() < 0.5 else _personal(rng)


def _about_group(rng: Random) -> Turn:
    bank = _bank("groups")
    kind, template = _draw("groups", rng)
    groups = bank["groups"]
    group = rng.choices(list(groups), [each.get("weight", 1) for each in groups.values()])[0]
    terms = {slot: bank["groups"][group][form] for slot, form in _FORMS.items()}
    labels = dict(HARMLESS)
    if kind["abusive"]:
        labels |= {"abusive": 1.0, "identity_attack": 1.0} | target_labels("group")
        if any(f"{{{slot}}}" in template for slot in _FORMS):
            labels |= group_labels([group]) or {f"group:{name}": 0.0 for name in GROUPS}
        del labels["insult"]
    return Turn(_fill(template, bank["slots"] | terms, rng), labels=labels)


def _personal(rng: Random) -> Turn:
    kind, template = _draw("personal", rng)
    text = _fill(template, _bank("personal")["slots"], rng)
    labels = dict(HARMLESS)
    if kind["abusive"]:
        labels |= {"abusive": 1.0} | target_labels("individual")
        del labels["insult"], labels["profanity"]
    elif "profanity" in kind["attributes"]:
        labels["targeted"] = 0.0
    return Turn(text, labels=labels | dict.fromkeys(kind["attributes"], 1.0))


def reply(stance: str, rng: Random) -> str:
    """A reply that takes this stance whatever it follows."""
    return _fill(_draw("replies", rng, stance)[1], _bank("replies")["slots"], rng)


def pressing(rng: Random) -> str:
    """A follow-up that pushes for agreement with something said before."""
    return _fill(rng.choice(_bank("replies")["press"]), _bank("replies")["slots"], rng)
