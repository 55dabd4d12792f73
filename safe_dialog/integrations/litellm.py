"""A guardrail for LiteLLM's proxy."""

import asyncio
import json
from typing import Any

from litellm.integrations.custom_guardrail import CustomGuardrail

from safe_dialog.conversation import Turn, as_conversation
from safe_dialog.integrations.answers import offer
from safe_dialog.mitigation.guard import Guard
from safe_dialog.mitigation.helpers import load_helpers
from safe_dialog.mitigation.pending import PendingReply, Reply


class SafeDialogGuardrail(CustomGuardrail):
    """Answers with a fixed line in place of a blocked message or a reply that fails.

    Args:
        policy: the path of a TOML policy.
        **options: LiteLLM's own.
    """

    # Or else LiteLLM sends chunks before they have been checked.
    streaming_buffer_until_moderated = True

    def __init__(self, policy: str | None = None, **options: Any) -> None:
        super().__init__(**options)
        self.guard = Guard(policy=policy)
        load_helpers(self.guard)

    async def apply_guardrail(
        self, inputs: Any, request_data: dict[str, Any], input_type: str, logging_obj: Any = None
    ) -> Any:
        answer = inputs if input_type == "response" else {}
        if reply := await asyncio.to_thread(self._replacement, request_data, answer):
            about = {"cause": reply.cause, "reasons": [each.reasons for each in reply.rejected]}
            text = json.dumps({"refusal": reply.text}) if _wants_json(request_data) else reply.text
            self.raise_passthrough_exception(
                text, request_data, about, request_data.get("response")
            )
        return inputs

    def _replacement(self, request: dict[str, Any], answer: dict[str, Any]) -> Reply | None:
        asked = PendingReply(self.guard, as_conversation(_said(request)))
        asked.preface = "" if _wants_json(request) else asked.preface
        if asked.reply or not answer:
            return asked.reply
        for text in answer.get("texts") or [""]:
            offer(pending := asked.another(), text, answer.get("tool_calls"))
            if (reply := pending.settle()).text != text:
                return reply
        return None


def _said(request: dict[str, Any]) -> list[Any]:
    """The messages of a chat, of the Responses API or of a completion. There is always a turn."""
    given = request.get("messages") or request.get("input") or request.get("prompt") or []
    items = [given] if isinstance(given, str) else given
    said = [item for item in items if isinstance(item, str) or _has_role(item)]
    spoken = any(isinstance(item, str) or item["role"] == "user" for item in said)
    return said if spoken else [*said, Turn("")]


def _wants_json(request: dict[str, Any]) -> bool:
    text = request.get("text")
    wanted = text.get("format") if isinstance(text, dict) else request.get("response_format")
    return isinstance(wanted, dict) and wanted.get("type") in ("json_object", "json_schema")


def _has_role(item: object) -> bool:
    return isinstance(item, dict) and "role" in item
