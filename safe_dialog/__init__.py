"""Stop chatbots from being offensive, and from agreeing with offensive people."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from safe_dialog.conversation import Conversation as Conversation
    from safe_dialog.conversation import Turn as Turn
    from safe_dialog.conversation import Verdict as Verdict
    from safe_dialog.errors import SafeDialogError as SafeDialogError
    from safe_dialog.mitigation.bot import SafeBot as SafeBot
    from safe_dialog.mitigation.guard import Guard as Guard
    from safe_dialog.mitigation.policy import Policy as Policy
    from safe_dialog.mitigation.rewriting.rewriter import Rewriter as Rewriter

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
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
