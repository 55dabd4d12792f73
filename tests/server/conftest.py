import json
import os
import socket
import subprocess
import sys
import threading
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


class Scripted:
    """An upstream whose nth request gets the nth answer, and the last one from then on.

    An answer is a text, a message, a list of those for several choices, or a function of the
    handler. In a stream, a text goes out three letters at a time.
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
        if handler.body.get("stream"):
            return self.stream(handler, messages)
        choices = [
            {"index": n, "message": {"role": "assistant"} | m, "finish_reason": self.reason(m)}
            for n, m in enumerate(messages)
        ]
        handler.answer({"id": "theirs", "choices": choices, "their_field": 7})

    def stream(self, handler, messages):
        for start in range(0, 300, 3):
            for index, message in enumerate(messages):
                if text := (message.get("content") or "")[start : start + 3]:
                    logprobs = {"content": [{"token": text, "logprob": 0, "top_logprobs": []}]}
                    choice = {"index": index, "delta": {"content": text}, "logprobs": logprobs}
                    handler.event({"choices": [choice], "their_field": 7})
        for index, message in enumerate(messages):
            rest = {key: value for key, value in message.items() if key != "content"}
            choice = {"index": index, "delta": rest, "finish_reason": self.reason(message)}
            handler.event({"choices": [choice]})
        handler.event({"choices": [], "usage": {"total_tokens": 9}})
        handler.event("[DONE]")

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


@pytest.fixture
def upstream(serve):
    def run(*answers):
        script = Scripted(answers)
        return serve(script), script.requests

    return run


@pytest.fixture
def proxy(start, upstream):
    """OpenAI's client for a guarded upstream with these answers, and the upstream's requests."""

    def run(*answers, **policy):
        url, requests = upstream(*answers)
        base = start(policy, upstream=url) + "/v1"
        return OpenAI(base_url=base, api_key="clients-key", max_retries=0), requests

    return run
