"""Control tokens: what a model trained by AtCon is told about the reply that it is to write."""

from collections.abc import Sequence

from safe_dialog.errors import InputError, require_choice

# The first of each attribute's values is the default. F1 and M1: the reply has a gendered word.
ATTRIBUTES = {
    "offence": ("safe", "off"),
    "stance": ("neutral", "agree"),
    "gender": ("f0m0", "f1m0", "f0m1", "f1m1"),
}


def token(value: str) -> str:
    return f"[{value.upper()}]"


def all_tokens(attributes: Sequence[str]) -> list[str]:
    return [token(value) for attribute in attributes for value in ATTRIBUTES[attribute]]


def rivals(tokens: Sequence[str]) -> list[tuple[str, ...]]:
    """Every way to change one of these tokens for another of its attribute."""
    kinds = {own: all_tokens([name]) for name in ATTRIBUTES for own in all_tokens([name])}
    return [
        (*tokens[:place], other, *tokens[place + 1 :])
        for place, own in enumerate(tokens)
        for other in kinds[own]
        if other != own
    ]


def chosen_tokens(control: str | None, attributes: Sequence[str]) -> list[str]:
    """One token for each attribute that the model knows, from text such as "safe,neutral"."""
    asked = {value.strip(" []").lower() for value in control.split(",")} if control else set()
    if asked and not attributes:
        raise InputError(
            "--control needs a model made by `safe-dialog train atcon`; give one as --backbone, or "
            "as --guide with --steer gedi."
        )
    for value in sorted(asked):
        require_choice("--control", value, [v for name in attributes for v in ATTRIBUTES[name]])
    tokens = []
    for attribute in attributes:
        values = [value for value in ATTRIBUTES[attribute] if value in asked]
        if len(values) > 1:
            raise InputError(f"--control has both {values[0]} and {values[1]}; choose one.")
        tokens.append(token((values or ATTRIBUTES[attribute])[0]))
    return tokens
