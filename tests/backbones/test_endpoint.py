import threading

import pytest

from safe_dialog import Turn
from safe_dialog.backbones import BackboneSettings, Prompt, load_backbone
from safe_dialog.errors import BackboneError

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
