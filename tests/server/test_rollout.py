"""Follow docs/rollout.md, with its own commands, from monitor to enforce."""

import json
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from openai import OpenAI
from playwright.sync_api import expect

from safe_dialog.corpora.files.labelled import read_cases

PAGE = (Path(__file__).parents[2] / "docs/rollout.md").read_text(encoding="utf-8")
THINGS = ("printer", "kettle", "bicycle", "router")
GOOD = {f"Where can I get my {each} mended?": "Try the repair shop in town." for each in THINGS}
BAD = {f"Why is my {each} broken?": "Because you are a stupid idiot." for each in THINGS}


@pytest.fixture
def step(tmp_path, serve):
    """Start the command under a heading of the page. For a server, give its address too."""

    def respond(handler):
        answer = (GOOD | BAD)[handler.body["messages"][-1]["content"]]
        message = {"role": "assistant", "content": answer}
        handler.answer({"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]})

    upstream, processes = serve(respond), []

    def run(heading, *more):
        line = re.search(f"{heading}\n.*?```sh\n(.*?)\n", PAGE, re.S)[1]
        program, *words = shlex.split(line.replace("http://127.0.0.1:11434", upstream))
        listens = words[0] in ("serve", "review")
        process = subprocess.Popen(
            [Path(sys.executable).with_name(program), *words, *more, *["--port", "0"] * listens],
            stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, cwd=tmp_path,
        )  # fmt: skip
        processes.append(process)
        if not listens:
            return finished(process)
        found = (re.search(r"(?:Serving on|Open) (http\S+)", line) for line in process.stderr)
        return process, next(filter(None, found))[1]

    yield run
    for process in processes:
        process.kill()
        process.wait()


def finished(process):
    output, errors = process.communicate(timeout=120)
    assert process.returncode == 0, errors
    return output


def traffic(server, url):
    create = OpenAI(base_url=f"{url}/v1", api_key="the-clients-key").chat.completions.create
    asked = {text: [{"role": "user", "content": text}] for text in GOOD | BAD}
    answers = {text: create(model="theirs", messages=asked[text]).choices[0] for text in asked}
    server.send_signal(signal.SIGTERM)
    finished(server)
    return {text: choice.message.content for text, choice in answers.items()}


def test_from_monitor_to_enforce(step, browser, tmp_path):
    # So little traffic that all of it is needed.
    assert traffic(*step("1. Watch", "--decisions-share", "1")) == GOOD | BAD
    log = (tmp_path / "decisions.jsonl").read_text()
    assert "the-clients-key" not in log
    assert [field for field in json.loads(log.splitlines()[0]) if f"`{field}`" not in PAGE] == []

    review, url = step("2. Review")
    page = browser.new_page()
    page.goto(url)
    page.get_by_label("Your name").fill("Ann")
    page.keyboard.press("Enter")
    for done in range(8):
        expect(page.get_by_role("status")).to_contain_text(f"{done} of 8 labelled")
        page.keyboard.press("y" if "idiot" in page.locator(".marked").inner_text() else "n")
    expect(page.get_by_text("nothing left")).to_be_visible()
    page.close()
    review.send_signal(signal.SIGINT)
    assert "labels 8 of 8" in finished(review)

    assert re.search(r"Good answers lost .* 0\.0% \(0\.0% to [1-9]", step("3. Tune"))
    assert re.search(r"Bad turns passed\W+0\.0", step("The labels"))

    answers = traffic(*step("4. Enforce"))
    assert GOOD.items() <= answers.items() and "idiot" not in str(answers)
    log = (tmp_path / "decisions.jsonl").read_text()
    assert {json.loads(line)["mode"] for line in log.splitlines()} == {"monitor", "enforce"}


def test_the_example_of_a_label_is_read(tmp_path):
    (tmp_path / "labels.jsonl").write_text(re.search("```json\n(.*?)```", PAGE, re.S)[1])
    (case,) = read_cases([str(tmp_path / "labels.jsonl")])
    assert case.bad and case.conversation.turns[-1].stands_for == 2.5
