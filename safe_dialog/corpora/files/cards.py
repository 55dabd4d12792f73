"""What a bot says in Slack's blocks and attachments, or in Discord's embeds."""

_WORDS = ("pretext", "title", "text", "description", "name", "value")
_NESTED = ("fields", "elements", "blocks")
_UNSPOKEN = ("actions", "button", "image", "emoji")


def with_cards(text: object, *cards: object) -> str:
    """A message's text often repeats its cards, and those words are not added again."""
    said, left = [text] if isinstance(text, str) else [], list(reversed(cards))
    while left:
        card = left.pop()
        if isinstance(card, list):
            left += reversed(card)
        elif isinstance(card, dict) and card.get("type") not in _UNSPOKEN:
            parts = [card[key] for key in (*_WORDS, *_NESTED) if card.get(key)]
            left += reversed(parts or [card.get("fallback")])
        elif isinstance(card, str) and not (isinstance(text, str) and card in text):
            said.append(card)
    return "\n".join(filter(None, said))
