"""What a speaker's name says about who it is."""

from safe_dialog.conversation import SYSTEM_ROLES, TOOL_ROLES

PEOPLE = frozenset({"user", "human", "customer", "client", "visitor", "caller", "you", "me"})
BOTS = frozenset({"assistant", "bot", "gpt", "ai", "chatbot", "chatgpt", "model", "llm"})
# A help desk's "agent" answers people, and may be one.
ANSWERERS = BOTS | {"agent", "support", "operator"}
KNOWN_ROLES = PEOPLE | ANSWERERS | SYSTEM_ROLES | TOOL_ROLES


def has_both_sides(speakers: set[str]) -> bool:
    return bool(speakers & PEOPLE and speakers & ANSWERERS)
