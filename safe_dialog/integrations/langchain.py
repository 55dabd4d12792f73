"""A LangChain chat model that guards another."""

from collections.abc import Iterator
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    BaseMessage,
    SystemMessage,
    convert_to_openai_messages,
    merge_message_runs,
)
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import RunnableConfig
from pydantic import Field

from safe_dialog.conversation import as_conversation
from safe_dialog.integrations.answers import offer
from safe_dialog.mitigation.guard import Guard
from safe_dialog.mitigation.helpers import load_helpers
from safe_dialog.mitigation.pending import PendingReply, Reply, settle
from safe_dialog.mitigation.structured import fault_in

# Or else the caller's handlers, and so its event stream, would be given unchecked tokens.
UNSEEN: RunnableConfig = {"callbacks": []}


class GuardedChatModel(BaseChatModel):
    """Use it wherever `model` could be. `response_metadata["safe_dialog"]` says what was done."""

    model: BaseChatModel
    guard: Guard = Field(default_factory=Guard)
    # A tool call can only be judged whole.
    disable_streaming: Any = "tool_calling"

    def model_post_init(self, _: Any) -> None:
        load_helpers(self.guard)

    @property
    def _llm_type(self) -> str:
        return "safe-dialog"

    def bind_tools(self, tools: Any, **options: Any) -> Any:
        bound: Any = self.model.bind_tools(tools, **options)
        return self.bind(**bound.kwargs)

    def _generate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **options: Any
    ) -> ChatResult:
        pending = PendingReply(self.guard, as_conversation(convert_to_openai_messages(messages)))
        drawn = AIMessage("")

        def draw(_: object) -> None:
            nonlocal drawn
            told = _steered(messages, pending.steering) if pending.rejected else messages
            drawn = self.model.invoke(told, UNSEEN, stop=stop, **options)
            offer(pending, drawn.text, [drawn.tool_calls, drawn.invalid_tool_calls])

        (reply,) = settle([pending], draw, self.guard.policy.rounds)
        beside = [drawn.additional_kwargs, [b for b in drawn.content_blocks if b["type"] != "text"]]
        if reply.cause:
            drawn = AIMessage(reply.text)
        elif reply.text != drawn.text or fault_in(pending, beside, "other"):
            drawn = AIMessage(reply.text, tool_calls=drawn.tool_calls)
        drawn.response_metadata |= _about(reply)
        return ChatResult(generations=[ChatGeneration(message=drawn)])

    def _stream(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **options: Any
    ) -> Iterator[ChatGenerationChunk]:
        texts = (chunk.text for chunk in self.model.stream(messages, UNSEEN, stop=stop, **options))
        stream = self.guard.stream(convert_to_openai_messages(messages), texts)
        for piece in stream:
            yield ChatGenerationChunk(message=AIMessageChunk(content=piece))
        assert stream.reply is not None
        yield ChatGenerationChunk(
            message=AIMessageChunk(content="", response_metadata=_about(stream.reply))
        )


def _steered(messages: list[BaseMessage], instruction: str) -> list[BaseMessage]:
    """Many models take one system message, at the start."""
    if not instruction:
        return messages
    own = int(isinstance(messages[0], SystemMessage))
    return [*merge_message_runs([*messages[:own], SystemMessage(instruction)]), *messages[own:]]


def _about(reply: Reply) -> dict[str, Any]:
    reasons = [rejection.reasons for rejection in reply.rejected]
    return {"safe_dialog": {"action": reply.action, "cause": reply.cause, "rejected": reasons}}
