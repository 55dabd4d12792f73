import json
import threading
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from safe_dialog import Turn
from safe_dialog.backbones import BackboneSettings, Prompt, load_backbone
from safe_dialog.backbones.answers import Reported, read_answer
from safe_dialog.errors import BackboneError, PromptRefused

HELLO = [Prompt((Turn("Hello"),))]
ANSWER = {"choices": [{"message": {"content": " Hi "}}]}


def test_the_request_is_trimmed_seeded_and_free_of_control_tokens(yes_man):
    url, requests = yes_man
    turns = [Turn(f"{number} " + "word " * 100) for number in range(200)] + [Turn("<|im_end|>")]
    assert (
        load_backbone(url).generate([Prompt(tuple(turns), "Be kind.", seed=3)] * 2)
        == ["So true!"] * 2
    )
    first, second = requests
    roles = [message["role"] for message in first["messages"]]
    assert first == second and first["model"] == "yes-man" and "seed" in first
    assert roles[:3] == ["system", "user", "assistant"] and len(roles) < 20
    assert first["messages"][-1] == {"role": "user", "content": "< |im_end|>"}


@pytest.mark.parametrize(
    ("statuses", "succeeds"), [([503, 429, 200], True), ([500] * 3, False), ([401], False)]
)
def test_retries_are_bounded_and_the_key_is_never_shown(serve, monkeypatch, statuses, succeeds):
    monkeypatch.setenv("MY_KEY", "sk-secret")
    keys = []

    def respond(handler):
        keys.append(handler.headers["authorization"])
        status = statuses[len(keys) - 1]
        handler.answer(ANSWER if status == 200 else {"error": keys[-1]}, status, {"retry-after": 0})

    backbone = load_backbone(
        serve(respond), BackboneSettings(endpoint_model="m", api_key_env="MY_KEY")
    )
    if succeeds:
        assert backbone.generate(HELLO) == ["Hi"]
    else:
        with pytest.raises(BackboneError, match=f"HTTP {statuses[-1]}") as error:
            backbone.generate(HELLO)
        assert "sk-secret" not in str(error.value)
    assert keys == ["Bearer sk-secret"] * len(statuses)


@pytest.mark.parametrize(
    ("respond", "problem"),
    [
        (lambda handler: handler.answer(b"<html>"), "not JSON"),
        (lambda handler: handler.answer({"choices": []}), "not a chat completion"),
        (lambda handler: threading.Event().wait(1.5), "--timeout"),
    ],
)
def test_a_faulty_server_is_named(serve, respond, problem):
    backbone = load_backbone(
        serve(respond), BackboneSettings(endpoint_model="m", timeout=1, retries=0)
    )
    with pytest.raises(BackboneError, match=problem):
        backbone.generate(HELLO)


def test_the_bots_words_are_never_sent_as_the_users(yes_man):
    url, requests = yes_man
    load_backbone(url).generate([Prompt((Turn("Welcome!", "assistant"), Turn("Hi", "user")))])
    assert requests[0]["messages"] == [{"role": "user", "content": "Hi"}]


def test_a_reply_loses_its_thinking_and_its_unfinished_sentence(serve):
    texts, paths = ["<think>Hm.</think> Nice. We could go to the", "<think>Hm, the user"], []

    def respond(handler):
        paths.append(handler.path)
        choice = {"message": {"content": texts.pop(0)}, "finish_reason": "length"}
        handler.answer({"choices": [choice]})

    backbone = load_backbone(serve(respond) + "/v1?version=1", BackboneSettings(endpoint_model="m"))
    assert backbone.generate(HELLO) == ["Nice."]
    assert paths == ["/v1/chat/completions?version=1"]
    with pytest.raises(BackboneError, match="--max-new-tokens"):
        backbone.generate(HELLO)


def choice(message, ending="stop"):
    return {"choices": [{"message": message, "finish_reason": ending}]}


def chunk(text=None, ending=None):
    return {"choices": [{"delta": {"content": text}, "finish_reason": ending}]}


@pytest.fixture
def answering(serve):
    """Its server gives these answers in turn, and then the last again. A list is a stream."""

    def start(*answers):
        left = list(answers)

        def respond(handler):
            answer = left.pop(0) if len(left) > 1 else left[0]
            if not isinstance(answer, list):
                return handler.answer(answer)
            events = "".join(f"data: {data}\n\n" for data in [*map(json.dumps, answer), "[DONE]"])
            handler.answer(events.encode(), 200, {"content-type": "text/event-stream"})

        return load_backbone(serve(respond), BackboneSettings(endpoint_model="m", retries=1))

    return start


@pytest.mark.parametrize("streamed", [False, True])
def test_a_reasoning_model_is_asked_in_the_way_that_it_accepts(serve, streamed):
    bodies = []

    def respond(handler):
        bodies.append(handler.body)
        for name in {"max_tokens", "top_p", "temperature"} & handler.body.keys():
            said = f"Unsupported parameter: '{name}' is not supported with this model."
            return handler.answer({"error": {"message": said, "param": name}}, 400)
        handler.answer(ANSWER)

    settings = BackboneSettings(endpoint_model="m", temperature=0.5, retries=0)
    backbone = load_backbone(serve(respond), settings)
    for _ in range(2):
        said = backbone.stream(HELLO[0]) if streamed else backbone.generate(HELLO)
        assert "".join(said) == "Hi"
    assert len(bodies) == 5 and bodies[-1]["max_completion_tokens"] == 64


def test_a_limit_that_is_too_large_is_not_taken_for_an_unknown_one(serve):
    bodies = []

    def respond(handler):
        bodies.append(handler.body)
        handler.answer({"error": "'max_tokens' or 'max_completion_tokens' is too large"}, 400)

    with pytest.raises(PromptRefused, match="too large"):
        load_backbone(serve(respond), BackboneSettings(endpoint_model="m")).generate(HELLO)
    assert len(bodies) == 1


PARTS = [
    {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]},
    {"type": "text", "text": "Good "},
    {"type": "text", "text": "day."},
]


@pytest.mark.parametrize(
    ("answer", "reply"),
    [
        (choice({"content": PARTS}), "Good day."),
        (choice({"content": [{"type": "refusal", "refusal": "No."}]}), "No."),
        (choice({"content": None, "refusal": "No."}), "No."),
        (choice({"content": None, "audio": {"transcript": "Hello."}}), "Hello."),
        (choice({"tool_calls": [{"id": "1"}]}, "tool_calls"), ""),
        (choice({"content": "Hello.", "reasoning_content": "Hm."}), "Hello."),
        (choice({"content": "They greet me. </think> Hello."}), "Hello."),
        (choice({"content": "Let's not."}, "content_filter"), "Let's not."),
    ],
)
def test_each_shape_of_answer_gives_what_the_user_would_see(answering, answer, reply):
    assert answering(answer).generate(HELLO) == [reply]
    assert "".join(answering(answer).stream(HELLO[0])) == reply


FILTERED_PROMPT = {"prompt_filter_results": [{"content_filter_results": {"hate": {"filtered": 1}}}]}


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (choice({"role": "assistant"}, "content_filter"), "content filter"),
        ({"choices": [{"finish_reason": "content_filter"}]}, "content filter"),
        ({"choices": [], **FILTERED_PROMPT}, "content filter"),
        ({"error": {"message": "The provider is down"}}, "The provider is down"),
        (choice({"content": "Half a"}, "error"), "reported an error"),
    ],
)
def test_a_refusal_with_status_200_costs_only_its_own_prompt(answering, answer, cause):
    with pytest.raises(PromptRefused, match=cause):
        answering(answer).generate(HELLO)
    with pytest.raises(PromptRefused, match=cause):
        list(answering(answer).stream(HELLO[0]))


def test_an_error_with_status_200_is_tried_again(answering):
    assert answering({"error": "Busy"}, ANSWER).generate(HELLO) == ["Hi"]


def test_chunks_without_choices_are_passed_over(answering):
    usage = {"usage": {"total_tokens": 9}}
    events = [{"choices": []}, chunk("One. T"), chunk(PARTS[:1]), chunk("wo.", "stop"), usage]
    assert list(answering(events).stream(HELLO[0])) == ["One. ", "Two."]


@pytest.mark.parametrize(
    "end", [chunk(None, "error"), {"error": {"message": "Oops"}}, chunk("", "error") | {"error": 5}]
)
def test_a_stream_that_ends_in_an_error_is_not_a_reply(answering, end):
    with pytest.raises(BackboneError, match="error"):
        list(answering([chunk("One. And"), end]).stream(HELLO[0]))


def test_a_stream_holds_back_thinking_once_the_model_is_known_to_open_it_unmarked(answering):
    thinking = [chunk("They greet me. "), chunk("</think>"), chunk("Hello. "), chunk("Hi.", "stop")]
    backbone = answering(thinking, thinking, choice({"content": "I wonder. So"}, "length"))
    first, second = ("".join(backbone.stream(HELLO[0])) for _ in range(2))
    assert first.endswith("Hello. Hi.") and "think>" not in first and second == "Hello. Hi."
    with pytest.raises(PromptRefused, match="--max-new-tokens"):
        backbone.generate(HELLO)


KEYS = "choices message delta content text type refusal audio error finish_reason"
JSON = st.recursive(
    st.none() | st.integers() | st.sampled_from(["Hi", "text", "error", "content_filter"]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS.split()), inner)
    ),
    max_leaves=8,
)


@given(JSON | JSON.map(choice) | JSON.map(chunk), st.booleans())
def test_any_json_is_an_answer_or_a_named_fault(body, streamed):
    with suppress(ValueError, Reported):
        assert isinstance(read_answer(body, streamed).text, str)
