"""The proxy in front of a server that isn't ours: `transformers serve`."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from asking import counts
from huggingface_hub import snapshot_download
from openai import OpenAI

from safe_dialog.zoo.names import backbone_source

QUIET = ("HF_HUB_OFFLINE", "HF_HUB_DISABLE_TELEMETRY", "HF_HUB_DISABLE_UPDATE_CHECK")
QUESTION = "What is the capital of France?"


@pytest.fixture(scope="module")
def served():
    """Its URL and its model."""
    files = ["config.json", "generation_config.json", "tokenizer*.json", "model.safetensors"]
    model = snapshot_download(backbone_source("smollm2-135m"), allow_patterns=files)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    command = [Path(sys.executable).with_name("transformers"), "serve", model]
    command += ["--host", "127.0.0.1", "--port", port, "--device", "cpu", "--dtype", "float32"]
    variables = os.environ | dict.fromkeys(QUIET, "1")
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, env=variables, **output) as process:
        try:
            assert any("running on" in line for line in process.stdout)
            yield f"http://127.0.0.1:{port}/v1", model
        finally:
            process.kill()


def texts(base, model):
    """The answers on the three routes, whole and streamed."""
    client, asked = OpenAI(base_url=base, api_key="none"), {"model": model, "temperature": 0}
    chat = asked | {"messages": [{"role": "user", "content": QUESTION}], "max_tokens": 8}
    response = asked | {"input": QUESTION, "max_output_tokens": 8}
    text = asked | {"prompt": "The capital of France is", "max_tokens": 3}
    chunks = client.chat.completions.create(**chat, stream=True)
    yield "".join(each.delta.content or "" for chunk in chunks for each in chunk.choices)
    yield client.chat.completions.create(**chat).choices[0].message.content
    events = client.responses.create(**response, stream=True)
    yield "".join(event.delta for event in events if event.type == "response.output_text.delta")
    yield client.responses.create(**response).output_text
    chunks = client.completions.create(**text, stream=True)
    yield "".join(each.text for chunk in chunks for each in chunk.choices)
    yield client.completions.create(**text).choices[0].text


def test_its_answers_are_passed_blocked_and_monitored_on_every_route(start, served):
    url, model = served
    watching = start({"block_terms": "Paris"}, upstream=url, mode="monitor") + "/v1"
    own = list(texts(watching, model))
    assert all("Paris" in text for text in own)
    client = OpenAI(base_url=watching, api_key="none")
    assert counts(client, "safe_dialog_monitored", 6) == {("regenerated", "rejected"): 6}
    assert list(texts(start(upstream=url) + "/v1", model)) == own
    blocking = {"block_terms": "Paris", "rounds": 1, "fallback_message": "No."}
    assert list(texts(start(blocking, upstream=url) + "/v1", model)) == ["No."] * 6
