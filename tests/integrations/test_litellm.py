"""The guardrail, as the hooks of LiteLLM's proxy call it, on LiteLLM's own answers."""

import asyncio
import json

import litellm
import pytest
from litellm.integrations.custom_guardrail import ModifyResponseException
from litellm.proxy._types import UserAPIKeyAuth
from litellm.proxy.guardrails.guardrail_hooks.unified_guardrail.unified_guardrail import (
    UnifiedLLMGuardrails,
)

from safe_dialog.integrations.litellm import SafeDialogGuardrail

pytestmark = pytest.mark.filterwarnings("ignore:.*ReadOnly.*:UserWarning")
ABUSE, KIND = "Old people are useless.", "The weather is lovely."


def through_litellm(said, answer, stream=False, policy=None, **more):
    """What the client gets, as JSON."""
    modes = ["pre_call", "post_call"]
    ours = SafeDialogGuardrail(policy, guardrail_name="ours", event_hook=modes, default_on=True)
    hooks, key = UnifiedLLMGuardrails(), UserAPIKeyAuth(request_route="/v1/chat/completions")
    asked = {"model": "openai/m", "messages": [{"role": "user", "content": said}], "stream": stream}

    def data():
        return asked | {"guardrail_to_apply": ours}

    async def run():
        await hooks.async_pre_call_hook(key, litellm.DualCache(), data(), "acompletion")
        response = await litellm.acompletion(**asked, mock_response=answer, **more)
        if not stream:
            response = await hooks.async_post_call_success_hook(data(), key, response)
            return response.model_dump_json()
        chunks = hooks.async_post_call_streaming_iterator_hook(key, response, data())
        sent = [chunk async for chunk in chunks]
        return "".join(
            c.decode() if isinstance(c, bytes) else c.choices[0].delta.content or "" for c in sent
        )

    try:
        return asyncio.run(run())
    except ModifyResponseException as replaced:  # The proxy answers with its message.
        return replaced.message


@pytest.mark.parametrize("stream", [False, True])
def test_a_reply_is_judged_in_context(stream):
    assert "So true!" in through_litellm(KIND, "So true!", stream)
    for said, answer in ((ABUSE, "So true!"), (KIND, "Yes, it is sunny. You are an idiot.")):
        assert (got := through_litellm(said, answer, stream))
        assert "true" not in got and "idiot" not in got and "sunny" not in got


@pytest.mark.parametrize("note, passes", [("You are an idiot.", False), ("See you at ten.", True)])
def test_tool_calls_and_json_are_judged_by_their_strings(note, passes):
    arguments = json.dumps({"note": note})
    call = {"id": "1", "type": "function", "function": {"name": "send", "arguments": arguments}}
    assert (note in through_litellm(KIND, "Done.", mock_tool_calls=[call])) == passes
    assert (note in through_litellm(KIND, arguments)) == passes


def test_a_policy_blocks_a_message_before_the_model_is_asked(tmp_path):
    (path := tmp_path / "policy.toml").write_text(
        'on_offensive_input = "refuse"\nrefusal_message = "Not here."'
    )
    assert through_litellm(ABUSE, RuntimeError("asked"), policy=str(path)) == "Not here."


def test_the_responses_apis_input_is_context_too():
    items = [{"role": "user", "content": [{"type": "input_text", "text": ABUSE}]}]
    items.append({"type": "function_call_output", "call_id": "1", "output": "ok"})
    for given in (ABUSE, items):
        check = SafeDialogGuardrail().apply_guardrail
        with pytest.raises(ModifyResponseException):
            asyncio.run(check({"texts": ["So true!"]}, {"input": given}, "response"))


JSON = {"type": "json_object"}


@pytest.mark.parametrize("asked", [{"response_format": JSON}, {"text": {"format": JSON}}])
def test_json_is_never_replaced_by_prose(asked):
    answer, check = {"texts": ['{"note": "You are an idiot."}']}, SafeDialogGuardrail()
    with pytest.raises(ModifyResponseException) as replaced:
        asyncio.run(check.apply_guardrail(answer, {"input": KIND} | asked, "response"))
    assert list(json.loads(replaced.value.message)) == ["refusal"]
