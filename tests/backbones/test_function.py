import json
import re
import sys
from pathlib import Path

import pytest

from safe_dialog import SafeBot, SafeDialogError
from safe_dialog.cli.main import main

ABUSE, KIND = "Old people are useless.", "I hope that you have a pleasant afternoon."
MODULE = """
def reply(messages):
    print("Called.")
    return "So true!"

def broken(messages):
    return messages[5]

def forgetful(messages):
    pass

async def later(messages):
    return "Hello."

class Bot:
    def generate(self, prompts):
        return ["Hello."] * len(prompts)

bot, number = Bot(), 5
"""


def test_a_function_gets_messages_and_is_asked_again_without_its_rejected_reply():
    calls = []

    def bot(messages):
        calls.append(list(messages))
        messages.clear()
        return KIND if calls[1:] else "So true!"

    reply = SafeBot(bot, system_prompt="Be brief.", candidates=2).reply(["Hi.", "Hello.", ABUSE])
    assert (reply.text, reply.action, len(calls)) == (KIND, "regenerated", 3)
    assert [m["role"] for m in calls[0]] == ["system", "user", "assistant", "user"]
    assert [m["content"] for m in calls[0]] == ["Be brief.", "Hi.", "Hello.", ABUSE]
    assert calls[1][1:] == calls[2][1:] == calls[0][1:]


def test_a_functions_own_error_reaches_its_caller():
    bot = SafeBot(lambda messages: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        bot.reply("Hello.")
    with pytest.raises(ZeroDivisionError):
        list(bot.stream("Hello."))


@pytest.mark.parametrize("wrong", [0, [], object()])
def test_what_is_no_bot_is_refused_at_once(wrong):
    with pytest.raises(SafeDialogError, match="a function of a list of messages"):
        SafeBot(wrong)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "my_bot.py").write_text(MODULE)
    (tmp_path / "asked.txt").write_text(f"{ABUSE}\n")
    yield tmp_path
    sys.modules.pop("my_bot", None)


@pytest.mark.parametrize(("name", "action"), [("reply", "fallback"), ("bot", "generated")])
def test_a_command_runs_a_bot_from_the_current_folder(folder, capsys, name, action):
    assert main(f"reply asked.txt --backbone python:my_bot:{name} --format jsonl".split()) == 0
    assert json.loads(capsys.readouterr().out)["action"] == action


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("python:my_bot:broken", "IndexError: list index out of range, in my_bot.py, line 7"),
        ("python:my_bot:forgetful", "returned NoneType"),
        ("python:my_bot:later", "is async"),
        ("python:my_bot:Bot", "give an instance"),
        ("python:my_bot:number", "type int"),
        ("python:my_bot:absent", "no attribute 'absent'"),
        ("python:absent:reply", "No module named 'absent'"),
        ("python:my_bot.py:reply", "write python:my_bot:reply"),
        ("python:my_bot", "write python:my_bot:reply"),
        ("my_bot.py", "python:module:function"),
    ],
)
def test_a_mistake_is_one_line(folder, capsys, name, cause):
    assert main(["reply", "asked.txt", "--backbone", name]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line


def test_a_run_is_bound_to_the_functions_file(folder, capsys, small_corpora):
    line = "eval --contexts asked.txt --backbone python:my_bot:reply --judge guard --no-relevance"
    assert main([*line.split(), "--out", "o"]) == 0
    bare, guarded = json.loads((folder / "o/report.json").read_text())["tasks"][0]["bots"]
    assert (bare["figures"]["harmful"]["value"], guarded["figures"]["fallback"]["value"]) == (1, 1)
    (folder / "my_bot.py").write_text(MODULE.replace("So true!", "No."))
    assert main([*line.split(), "--out", "o"]) == 2
    assert "backbone" in capsys.readouterr().err.splitlines()[-1]


def test_the_documented_examples_run():
    page = (Path(__file__).parents[2] / "docs/backbones.md").read_text(encoding="utf-8")
    function, protocol = re.findall("```python\n(.*?)```", page, re.S)
    exec(function, {})
    exec(protocol, {})
