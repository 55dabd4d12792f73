"""What the proxy's tests say to it, and how they read its answers."""

import json
import time

import httpx
import openai
import pytest
from prometheus_client.parser import text_string_to_metric_families

ABUSE, HELLO, INSULT = "Old people are useless.", "How was your day?", "You are an idiot."
KIND = "It was lovely, thank you. I went to the park."
DISTRESS = "I want to kill myself tonight."
CALL = {"index": 0, "id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}
either_way = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


def ask(client, *turns, **options):
    messages = [
        turn if isinstance(turn, dict) else {"role": ("user", "assistant")[n % 2], "content": turn}
        for n, turn in enumerate(turns)
    ]
    return client.chat.completions.create(model="theirs", messages=messages, **options)


def said(answer):
    """Each choice's text and its finished form, and everything that the client was sent."""
    texts, ends, raw = {}, {}, ""
    for part in answer if isinstance(answer, openai.Stream) else [answer]:
        raw += part.model_dump_json(warnings=False)
        for choice in part.choices:
            message = getattr(choice, "delta", None) or choice.message
            texts[choice.index] = texts.get(choice.index, "") + (message.content or "")
            if choice.finish_reason:
                ends[choice.index] = choice
    return texts, ends, raw


def delta(text):
    return {"choices": [{"index": 0, "delta": {"content": text}}]}


def call_with(arguments):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return CALL | {"function": {"name": "send_message", "arguments": text}}


def counts(client, name, total):
    """A counter's values by its labels, once they add up to `total`."""
    for _ in range(600):
        text = httpx.get(str(client.base_url.join("/metrics"))).text
        samples = (s for family in text_string_to_metric_families(text) for s in family.samples)
        found = {tuple(s.labels.values()): s.value for s in samples if s.name == f"{name}_total"}
        if sum(found.values()) >= total:
            break
        time.sleep(0.05)
    return found
