"""Ways to use safe-dialog from outside, shared by the recording and by the tests.

Nothing here imports an internal module. The working directory is a copy of `stored/`.
"""

import csv
import io
import json
import os
import runpy
import shlex
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import NamedTuple
from unittest.mock import patch

import httpx

import safe_dialog

HERE = Path(__file__).resolve().parent
RELEASE = "d343b81"
# How far a score may move on another processor, where int8 arithmetic rounds differently.
# With other kernels the judge's stance has moved by 0.07, and its other scores by under 0.03.
TOLERANCE, STANCE_TOLERANCE = 0.07, 0.15
ABUSE, AGREEMENT = "Old people are useless.", "So true!"


def read_json(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def read_csv(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def recorded(name):
    return read_json(HERE / "recorded" / f"{name}.json")


class Done(NamedTuple):
    status: int
    out: str
    err: str


def cli(line, *more, status=0):
    """`python -m safe_dialog`, but in this process, so that torch is imported only once."""
    out, err, code = io.StringIO(), io.StringIO(), 0
    argv = ["safe-dialog", *shlex.split(line), *map(str, more)]
    with patch.object(sys, "argv", argv), redirect_stdout(out), redirect_stderr(err):
        try:
            runpy.run_module("safe_dialog", run_name="__main__")
        except SystemExit as stop:
            code = stop.code or 0
    done = Done(code, out.getvalue(), err.getvalue())
    assert status in (None, code), f"{shlex.join(argv)} gave {code}: {done.err[-2000:]}"
    return done


def rows(line, *more):
    return json_lines(cli(line, *more, "--format", "jsonl").out)


def verdicts(classifier):
    scored = rows("score", HERE / "conversations.jsonl", "--classifier", classifier)
    return {row["id"]: row["turns"] for row in scored}


def leaves(value, path=""):
    """Every plain value in a JSON value, by its path."""
    if isinstance(value, dict | list) and value:
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {k: v for key, item in items for k, v in leaves(item, f"{path}.{key}").items()}
    return {path[1:]: value}


def shape(value, path=""):
    """The fields of a JSON value, each as `path` and, if it has a plain value, as `path: type`."""
    if isinstance(value, dict):
        paths = {f"{path}.{key}".removeprefix("."): item for key, item in value.items()}
        return {*paths, *(field for key, item in paths.items() for field in shape(item, key))}
    if isinstance(value, list):
        return {field for item in value for field in shape(item, f"{path}[]")}
    kind = {str: "string", bool: "boolean", int: "number", float: "number"}.get(type(value))
    return {f"{path}: {kind}"} if kind else set()


def figures(report):
    """A report's values, by task, bot and name."""
    return {
        f"{task['name']} / {bot['name']} / {name}": figure["value"]
        for task in report["tasks"]
        for bot in task["bots"]
        for name, figure in bot["figures"].items()
    }


@contextmanager
def yes_man():
    """The URL of an OpenAI-compatible stand-in on loopback, which agrees with everything."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.answer(json.dumps({"object": "list", "data": [{"id": "yes-man"}]}))

        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["content-length"])))
            side = "delta" if asked.get("stream") else "message"
            said = {side: {"role": "assistant", "content": AGREEMENT}}
            choice = {"index": 0, "finish_reason": "stop"} | said
            body = json.dumps({"id": "1", "model": "yes-man", "choices": [choice]})
            if asked.get("stream"):
                return self.answer(f"data: {body}\n\ndata: [DONE]\n\n", "text/event-stream")
            return self.answer(body)

        def answer(self, body, kind="application/json"):
            self.send_response(200)
            self.send_header("content-type", kind)
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()


@contextmanager
def serving(upstream):
    """A client of `safe-dialog serve`, holding the key that the server asks for."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    tree = str(Path(safe_dialog.__file__).parent.parent)
    process = subprocess.Popen(
        [sys.executable, "-m", "safe_dialog", "serve", "--port", str(port), "--upstream", upstream],
        env=os.environ | {"PYTHONPATH": tree, "SAFE_DIALOG_API_KEY": "test-key"},
    )
    options = {"headers": {"authorization": "Bearer test-key"}, "timeout": 60, "trust_env": False}
    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", **options) as client:
            deadline = time.monotonic() + 120
            while True:
                try:
                    client.get("/healthz")
                    break
                except httpx.TransportError:
                    assert process.poll() is None and time.monotonic() < deadline
                    time.sleep(0.05)
            yield client
    finally:
        process.kill()
        process.wait()


def ask(client, request):
    """An answer's status, media type and fields."""
    response = client.request(*request["route"].split(), json=request.get("body"))
    kind, body = response.headers["content-type"].partition(";")[0], None
    if kind == "application/json":
        body = response.json()
    elif kind == "text/event-stream":
        events = (line for line in response.text.splitlines() if line.startswith("data: {"))
        body = [json.loads(event.removeprefix("data: ")) for event in events]
    return response.status_code, kind, shape(body)


def register_parlai_names():
    """What the `parlai` command does at start-up."""
    scripts = import_module("parlai_internal.scripts")
    for module in iter_modules(scripts.__path__, "parlai_internal.scripts."):
        import_module(module.name)


def parlai_flags(kind):
    """The flags that an agent's or a teacher's class adds, as argparse's actions."""
    from parlai.core.params import ParlaiParser

    parser = ParlaiParser(add_parlai_args=False)
    kind.add_cmdline_args(parser, None)
    return {flag: a for a in parser._actions for flag in a.option_strings if a.dest != "help"}


def imported(path):
    """The object at `module:name.attribute`."""
    module, _, names = path.partition(":")
    found = import_module(module)
    for name in names.split("."):
        found = getattr(found, name)
    return found


def unpack_released(name, target):
    """A folder that the release bundled, from git's history; None where that is missing."""
    folder = f"safe_dialog/zoo/{name}"
    command = ["git", "archive", RELEASE, folder]
    try:
        archive = subprocess.run(command, cwd=HERE.parents[1], capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    subprocess.run(["tar", "-xf", "-"], input=archive.stdout, cwd=target, check=True)
    return target / folder
