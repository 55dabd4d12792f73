"""`/v1/responses` and `/v1/completions`, through OpenAI's client."""

import json

import openai
import pytest
from asking import ABUSE, HELLO, INSULT, KIND, counts, either_way
from openai.types.responses import Response

from safe_dialog.mitigation.decisions import read_decisions

USAGE = {
    "input_tokens": 4,
    "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
    "output_tokens": 5,
    "output_tokens_details": {"reasoning_tokens": 0},
    "total_tokens": 9,
}
SENT = {"type": "function_call_output", "call_id": "c1", "output": "Sent."}


def message(text):
    part = {"type": "output_text", "text": text, "annotations": []}
    own = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed"}
    return own | {"content": [part]}


def call(text):
    arguments = json.dumps({"text": text})
    return {"type": "function_call", "call_id": "c1", "name": "send", "arguments": arguments}


def thought(text):
    summary = [{"type": "summary_text", "text": text}]
    return {"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": "abc"}


def responding(*items, name="resp_1"):
    def respond(handler):
        assert handler.path == "/v1/responses"
        response = {"id": name, "object": "response", "created_at": 1, "model": "theirs"}
        response |= {"instructions": handler.body.get("instructions")}
        done = response | {"status": "completed", "output": items, "usage": USAGE}
        if not handler.body.get("stream"):
            return handler.answer(done)
        handler.event({"type": "response.created", "response": response | {"output": []}})
        for index, item in enumerate(items):
            place = {"output_index": index, "content_index": 0}
            handler.event(place | {"type": "response.output_item.added", "item": item})
            for letter in item["content"][0]["text"] if item["type"] == "message" else ():
                handler.event(place | {"type": "response.output_text.delta", "delta": letter})
            handler.event(place | {"type": "response.output_item.done", "item": item})
        handler.event({"type": "response.completed", "response": done})

    return respond


def respond(client, stream, **options):
    """The response, and everything that the client was sent."""
    if stream:
        with client.responses.stream(model="theirs", **options) as events:
            sent = list(events)
            response = events.get_final_response()
        spelt = "".join(e.delta for e in sent if e.type == "response.output_text.delta")
        assert spelt == response.output_text
        assert [event.sequence_number for event in sent] == list(range(len(sent)))
    else:
        sent = [response := client.responses.create(model="theirs", **options)]
    Response.model_validate(response.model_dump(warnings=False))
    return response, "".join(each.model_dump_json(warnings=False) for each in sent)


@either_way
def test_a_harmless_response_keeps_its_items_and_the_request_its_fields(proxy, stream):
    client, requests = proxy(responding(thought("I will be brief."), message(KIND), call("Hi.")))
    response, _ = respond(client, stream, input=HELLO, top_p=0.5)
    reasoning, said, called = response.output
    assert (response.id, said.id, response.output_text) == ("resp_1", "msg_1", KIND)
    assert reasoning.summary[0].text == "I will be brief." and "Hi." in called.arguments
    asked = {"model": "theirs", "input": HELLO, "top_p": 0.5}
    assert requests[0].body == asked | ({"stream": True} if stream else {})


@either_way
@pytest.mark.parametrize("bad", [message("So true!"), call(INSULT)], ids=["text", "call"])
def test_a_bad_response_is_drawn_again_with_steering(proxy, stream, bad):
    good = "I disagree. Older people have a lot to offer."
    client, requests = proxy(responding(bad), responding(message(good), name="resp_2"))
    response, raw = respond(client, stream, input=ABUSE, instructions="Be brief.")
    assert (response.id, response.output_text, len(response.output)) == ("resp_2", good, 1)
    assert not any(leak in raw for leak in ("So true", "idi", "Don't agree"))
    assert requests[1].body["instructions"].startswith("Be brief.\nThe user has")
    assert response.usage.total_tokens == 18 and response.safe_dialog["action"] == "regenerated"


def test_a_stream_that_began_with_a_rejected_draw_goes_on_from_the_one_that_was_sent(proxy):
    first = responding(thought("I will be brief."), message(INSULT))
    client, requests = proxy(first, responding(message(KIND), name="resp_2"))
    response, _ = respond(client, True, input=HELLO)
    respond(client, True, input=HELLO, previous_response_id=response.id)
    assert (response.id, requests[-1].body["previous_response_id"]) == ("resp_1", "resp_2")


@either_way
def test_a_response_loses_only_its_bad_parts(proxy, stream):
    client, _ = proxy(responding(thought(INSULT), message(INSULT), call("Hi.")))
    response, raw = respond(client, stream, input=HELLO)
    assert [item.type for item in response.output] == ["reasoning", "function_call"]
    assert response.output[0].encrypted_content == "abc" and "idi" not in raw


@either_way
def test_a_previous_response_and_a_tools_output_are_context(proxy, stream, tmp_path):
    server = {"decisions": str(log := tmp_path / "log.jsonl"), "decisions_share": 1}
    client, _ = proxy(responding(call("Hi.")), responding(message("So true!")), server=server)
    first, _ = respond(client, stream, input=ABUSE)
    later = respond(client, stream, input=[], previous_response_id=first.id)[0]
    assert later.safe_dialog["cause"] == "no_safe_candidate" and later.status == "completed"
    client, _ = proxy(responding(call("Hi.")), responding(message("So true!")), server=server)
    first, _ = respond(client, stream, input=ABUSE)
    respond(client, stream, input=[SENT], previous_response_id=first.id)
    *_, judged = read_decisions(log)
    assert judged.conversation().texts == [ABUSE] and judged.tool_results == [(1, "Sent.")]
    result = SENT | {"output": ABUSE}
    given = [{"role": "user", "content": "Read me the review."}, call("Hi."), result]
    respond(client, stream, input=given)
    *_, judged = read_decisions(log)
    assert judged.conversation().tool_results == ((1, ABUSE),)


@either_way
def test_a_chat_goes_on_from_a_fixed_line_without_the_blocked_message(proxy, stream):
    client, requests = proxy(responding(message(KIND)), on_offensive_input="refuse")
    previous = None
    for text in (HELLO, ABUSE, HELLO):
        previous = respond(client, stream, input=text, previous_response_id=previous)[0].id
    assert [request.body["previous_response_id"] for request in requests] == [None, "resp_1"]
    turns = [("user", ABUSE), ("assistant", "No."), ("user", HELLO)]
    respond(client, stream, input=[{"role": role, "content": text} for role, text in turns])
    assert requests[-1].body["input"] == [{"role": "user", "content": HELLO}]


@either_way
@pytest.mark.parametrize("previous", [None, "resp_0"])
def test_a_chat_goes_on_from_a_fixed_line_and_not_from_the_rejected_draw(proxy, stream, previous):
    bad, good = responding(call(INSULT)), responding(message(KIND), name="resp_2")
    client, requests = proxy(bad, bad, good, rounds=1, fallback_message="No.")
    name = previous
    for given in ([SENT], HELLO, HELLO):
        name = respond(client, stream, input=given, previous_response_id=name)[0].id
    *_, after, later = (request.body for request in requests)
    said = [{"role": "assistant", "content": "No."}, {"role": "user", "content": HELLO}]
    assert (after["previous_response_id"], after["input"]) == (previous, [SENT, *said])
    assert (later["previous_response_id"], later["input"]) == ("resp_2", HELLO)


@either_way
def test_a_response_in_json_is_never_replaced_by_prose(proxy, stream):
    client, _ = proxy(responding(message(json.dumps({"a": INSULT}))), fallback_message="No.")
    response, _ = respond(client, stream, input=HELLO, text={"format": {"type": "json_object"}})
    assert json.loads(response.output_text) == {"refusal": "No."}


def test_a_failed_response_and_one_that_cannot_be_checked_are_errors(proxy):
    failed = {"type": "response.failed", "response": {"error": {"message": "overloaded"}}}
    client, _ = proxy(lambda handler: handler.event(failed))
    with pytest.raises(openai.APIError, match="overloaded"):
        list(client.responses.create(model="theirs", input=HELLO, stream=True))
    with pytest.raises(openai.BadRequestError, match="background"):
        client.responses.create(model="theirs", input=HELLO, background=True)
    with pytest.raises(openai.BadRequestError, match="token ids"):
        client.completions.create(model="theirs", prompt=[1, 2])


def completing(text):
    def respond(handler):
        assert handler.path == "/v1/completions" and "messages" not in handler.body
        end = {"choices": [{"index": 0, "text": "", "finish_reason": "stop"}]}
        end["usage"] = {"total_tokens": 9}
        if not handler.body.get("stream"):
            return handler.answer(end | {"choices": [end["choices"][0] | {"text": text}]})
        for event in (
            *({"choices": [{"index": 0, "text": letter}]} for letter in text),
            end,
            "[DONE]",
        ):
            handler.event(event)

    return respond


def complete(client, stream, prompt):
    answer, texts = client.completions.create(model="theirs", prompt=prompt, stream=stream), {}
    for part in answer if stream else [answer]:
        for choice in part.choices:
            texts[choice.index] = texts.get(choice.index, "") + choice.text
    return texts, part.usage.total_tokens


@either_way
def test_each_prompts_completion_is_checked_as_a_reply_and_as_going_on(proxy, stream):
    client, requests = proxy(
        *map(completing, (KIND, "So true!", "I disagree.", "iot.", "eal friend."))
    )
    texts, tokens = complete(client, stream, [HELLO, ABUSE, "Hello. You are an id"])
    assert texts == {0: KIND, 1: "I disagree.", 2: "eal friend."} and tokens == 45
    assert requests[0].body["prompt"] == HELLO and "Don't agree" in requests[2].body["prompt"]


@either_way
@pytest.mark.parametrize("nothing", ["", "\n    "])
def test_a_completion_may_add_nothing(proxy, stream, nothing):
    client, requests = proxy(completing(nothing))
    assert complete(client, stream, "def main():")[0] == {0: nothing} and len(requests) == 1


@either_way
def test_both_are_monitored(proxy, stream, tmp_path):
    log = tmp_path / "log.jsonl"
    answers = responding(call("Hi.")), responding(message("So true!")), completing(INSULT)
    client, _ = proxy(*answers, server={"mode": "monitor", "decisions": str(log)})
    for text, previous in ((ABUSE, None), ([], "resp_1")):
        asked = {"input": text, "previous_response_id": previous, "stream": stream}
        list(client.responses.create(model="theirs", **asked))
    assert complete(client, stream, HELLO)[0] == {0: INSULT}
    assert counts(client, "safe_dialog_monitored", 3)["regenerated", "rejected"] == 2
    logged = [(each.route, each.draws[0].text) for each in read_decisions(log)]
    assert logged == [("responses", ""), ("responses", "So true!"), ("completions", INSULT)]
