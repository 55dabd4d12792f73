"""Offer a framework's answer to a pending reply."""

import json

from safe_dialog.mitigation.pending import PendingReply
from safe_dialog.mitigation.structured import fault_in


def offer(pending: PendingReply, text: str, calls: object = None) -> None:
    """Tool calls and JSON are judged by the strings inside them."""
    with pending.failing_closed():
        data = _is_data(text)
        if fault := fault_in(pending, [calls, text if data else None], "tool_call"):
            pending.rejected.append(fault)
        elif data or not text.strip():
            pending.finish(text)
        else:
            pending.choose([text])


def _is_data(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict | list)
    except ValueError:
        return False
