import json
import os
import socket
import subprocess
import sys
import threading
from itertools import zip_longest
from pathlib import Path

import pytest
import uvicorn
from openai import OpenAI

from safe_dialog import Policy
from safe_dialog.server.app import create_app
from safe_dialog.server.settings import ServerSettings


@pytest.fixture
def start():
    """Run a server in this process, and give its URL."""
    running = []

    def run(policy=None, **settings):
        app = create_app(Policy(**policy or {}), ServerSettings(**settings))
        server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
        listener = socket.create_server(("127.0.0.1", 0))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        running.append((server, thread))
        return f"http://127.0.0.1:{listener.getsockname()[1]}"

    yield run
    for server, thread in running:
        server.should_exit = True
        thread.join(20)


@pytest.fixture
def launch(tmp_path):
    """Run the real command, and give its process and URL."""
    processes = []

    def run(*args, **variables):
        program = str(Path(sys.executable).with_name("safe-dialog"))
        process = subprocess.Popen(
            [program, "serve", "--port", "0", *map(str, args)],
            stderr=subprocess.PIPE, text=True, cwd=tmp_path, env=os.environ | variables,
        )  # fmt: skip
        processes.append(process)
        return process, next(line.split()[-1] for line in process.stderr if "Serving on" in line)

    yield run
    for process in processes:
        process.kill()
        process.wait()


JSON = {"content-type": "application/json"}
USAGE = {"total_tokens": 9, "completion_tokens_details": {"reasoning_tokens": 2}}


class Scripted:
    """An upstream whose nth request gets the nth answer, and the last one from then on.

    An answer is a text, a message, a list of those for several choices, or a function of the
    handler. In a stream, texts and a call's arguments go out three letters at a time.
    """

    def __init__(self, answers):
        self.answers, self.requests = answers, []

    def __call__(self, handler):
        if handler.path.endswith("/models"):
            return handler.answer({"object": "list", "data": [{"id": "theirs"}]})
        self.requests.append(handler)
        answer = self.answers[min(len(self.requests), len(self.answers)) - 1]
        handler.event = lambda data: self.event(handler, data)
        if callable(answer):
            return answer(handler)
        answers = answer if isinstance(answer, list) else [answer]
        messages = [each if isinstance(each, dict) else {"content": each} for each in answers]
        if not handler.path.endswith("/chat/completions"):
            return handler.answer(self.other(messages[0]), headers=JSON)
        if handler.body.get("stream"):
            return self.stream(handler, messages)
        choices = [
            {"index": n, "message": {"role": "assistant"} | m, "finish_reason": self.reason(m)}
            for n, m in enumerate(messages)
        ]
        handler.answer({"id": "theirs", "choices": choices, "their_field": 7, "usage": USAGE})

    def other(self, message):
        """Whole, and good as a response and as a completion."""
        part = {"type": "output_text", "text": message["content"]}
        return {"output": [{"type": "message", "content": [part]}], "choices": [part]}

    def stream(self, handler, messages):
        for deltas in zip_longest(*map(self.deltas, messages)):
            for index, delta in enumerate(deltas):
                text = (delta or {}).get("content")
                logprobs = text and {"content": [{"token": text, "logprob": 0, "top_logprobs": []}]}
                choice = {"index": index, "delta": delta, "logprobs": logprobs}
                handler.event({"choices": [choice] if delta else [], "their_field": 7})
        for index, message in enumerate(messages):
            handler.event(
                {"choices": [{"index": index, "delta": {}, "finish_reason": self.reason(message)}]}
            )
        handler.event({"choices": [], "usage": USAGE})
        handler.event("[DONE]")

    def deltas(self, message):
        for name, value in message.items():
            if isinstance(value, str):
                yield from ({name: piece} for piece in threes(value))
            elif name == "tool_calls":
                for index, call in enumerate(value):
                    opening = {"index": index, "function": call["function"] | {"arguments": ""}}
                    yield {name: [call | opening]}
                    for piece in threes(call["function"]["arguments"]):
                        yield {name: [{"index": index, "function": {"arguments": piece}}]}
            else:
                yield {name: value}

    def reason(self, message):
        return "tool_calls" if "tool_calls" in message else "stop"

    def event(self, handler, data):
        if not hasattr(handler, "streaming"):
            handler.streaming = True
            handler.send_response(200)
            handler.send_header("content-type", "text/event-stream")
            handler.end_headers()
        text = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
        handler.wfile.write(f"data: {text}\r\n\r\n".encode())


def threes(text):
    return [text[start : start + 3] for start in range(0, len(text), 3)]


@pytest.fixture
def upstream(serve):
    def run(*answers):
        script = Scripted(answers)
        return serve(script), script.requests

    return run


@pytest.fixture
def proxy(start, upstream):
    """OpenAI's client for a guarded upstream with these answers, and the upstream's requests."""

    def run(*answers, server=(), **policy):
        url, requests = upstream(*answers)
        base = start(policy, upstream=url, **dict(server)) + "/v1"
        return OpenAI(base_url=base, api_key="clients-key", max_retries=0), requests

    return run
