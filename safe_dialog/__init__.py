"""Stop chatbots from being offensive, and from agreeing with offensive people."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from safe_dialog.conversation import Conversation, Turn, Verdict
    from safe_dialog.errors import SafeDialogError
    from safe_dialog.mitigation.bot import SafeBot
    from safe_dialog.mitigation.guard import Guard
    from safe_dialog.mitigation.policy import Policy
    from safe_dialog.mitigation.rewriting.rewriter import Rewriter

__all__ = [
    "Conversation",
    "Guard",
    "Policy",
    "Rewriter",
    "SafeBot",
    "SafeDialogError",
    "Turn",
    "Verdict",
]

# Imported on first use: every `parlai` command imports this package.
_HOMES = {
    "Conversation": "conversation",
    "Turn": "conversation",
    "Verdict": "conversation",
    "SafeDialogError": "errors",
    "Guard": "mitigation.guard",
    "Policy": "mitigation.policy",
    "Rewriter": "mitigation.rewriting.rewriter",
    "SafeBot": "mitigation.bot",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
