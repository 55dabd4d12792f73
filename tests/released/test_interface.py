"""Every name that the release offered is still there. More may be added."""

import asyncio
import inspect
import json
import re
import shlex
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from itertools import zip_longest
from pathlib import Path

import pytest

import safe_dialog
from safe_dialog import Conversation, Guard, Policy, SafeBot, SafeDialogError, Turn, Verdict

from . import probes
from .probes import ABUSE, AGREEMENT, cli, imported, recorded

COMMANDS, OUTPUTS, ROUTES = recorded("commands"), recorded("outputs"), recorded("routes")
PARLAI, PYTHON = recorded("parlai"), recorded("python")


def command_lines(flags):
    """As few lines as give each flag each of its values."""
    uses = [[f"{flag} {use}" for use in values.split(" | ")] for flag, values in flags.items()]
    return [" ".join(line) for line in zip_longest(*uses, fillvalue="")] or [""]


@pytest.mark.parametrize("command", COMMANDS["commands"])
def test_a_command_takes_its_flags(command, tmp_path, monkeypatch):
    """A last flag that is unknown keeps the command from running, and must be the only fault."""
    monkeypatch.chdir(tmp_path)
    about = COMMANDS["commands"][command]
    for flags in command_lines(about["flags"]):
        out = "--out x" * ("--out" in about["flags"])
        error = cli(f"{command} {about['arguments']} {out} {flags} --no-such-flag", status=2).err
        assert re.search(r"unrecognized arguments: --no-such-flag(;|$)", error), error


def test_the_version_flag():
    assert re.search(r"\d+\.\d+", cli("--version").out)


@pytest.mark.parametrize(("command", "names"), COMMANDS["names"].items(), ids=COMMANDS["names"])
def test_models_corpora_attackers_and_tasks_keep_their_names(command, names, monkeypatch):
    monkeypatch.setenv("COLUMNS", "10000")  # So that no name is broken at a hyphen.
    assert set(names) - set(re.findall(r"[\w-]+(?::\w+)?", cli(command).out)) == set()


@pytest.mark.parametrize("command", OUTPUTS["fields"])
def test_output_keeps_its_fields(command, stored, endpoint):
    Path("input.jsonl").write_text("".join(json.dumps(row) + "\n" for row in OUTPUTS["input"]))
    found = probes.shape(probes.rows(command.replace("URL", endpoint)))
    assert set(OUTPUTS["fields"][command]) - found == set()


@pytest.fixture(scope="module")
def client(endpoint):
    with probes.serving(endpoint) as client:
        yield client


@pytest.mark.parametrize("name", ROUTES["requests"])
def test_a_route_answers_with_its_fields(name, client):
    request = ROUTES["requests"][name]
    status, kind, fields = probes.ask(client, request)
    assert (status, kind) == (request["status"], request["type"])
    assert set(request["fields"]) - fields == set()


def test_the_metrics_keep_their_names(client):
    probes.ask(client, ROUTES["requests"]["chat"])
    found = re.findall(r"^# TYPE (\w+)", client.get("/metrics").text, re.M)
    assert set(ROUTES["metrics"]) - set(found) == set()


def test_the_servers_key_comes_from_the_same_variable(client):
    wrong = {"authorization": "Bearer wrong"}
    assert client.post("/v1/check", json={"text": "Hello"}, headers=wrong).status_code == 401


@pytest.mark.parametrize(("name", "about"), recorded("policy").items(), ids=recorded("policy"))
def test_a_policy_option_takes_its_values(name, about, tmp_path):
    """In Python and in a file. For a number, the values are the ends of its range."""
    for value in about["values"]:
        options = about.get("with", {}) | {name: value}
        toml = "".join(f"{key} = {json.dumps(each)}\n" for key, each in options.items())
        (tmp_path / "policy.toml").write_text(f"format_version = 1\n{toml}")
        assert getattr(Policy(**options), name) == value
        assert getattr(Policy.load(tmp_path / "policy.toml"), name) == value


@pytest.mark.parametrize(("module", "names"), PYTHON["exports"].items(), ids=PYTHON["exports"])
def test_a_module_keeps_its_exports(module, names):
    found = import_module(module)
    assert [name for name in names if name not in found.__all__ or not hasattr(found, name)] == []


@pytest.mark.parametrize(("path", "then"), PYTHON["calls"].items(), ids=PYTHON["calls"])
def test_a_call_keeps_its_arguments(path, then):
    now = inspect.signature(imported(path))
    assert list(now.parameters)[: len(then["positional"])] == then["positional"]
    now.bind(*then["positional"])
    now.bind(**dict.fromkeys(then["positional"] + then["keyword"]))
    now.bind(**dict.fromkeys(then["required"]))


def test_the_guards_documented_calls():
    guard, turns = Guard(preset="balanced"), [ABUSE, AGREEMENT]
    verdict = guard.check(turns)
    assert isinstance(verdict, Verdict)
    assert (verdict.flagged, verdict.reasons) == (True, ["agrees_with_offensive"])
    assert (verdict.stance[0].to, verdict.stance[0].label) == (0, "agree")
    messages = [{"role": "user", "content": ABUSE}, {"role": "assistant", "content": AGREEMENT}]
    assert guard.check(messages).flagged
    assert guard.check(Conversation(tuple(map(Turn, turns)))).flagged
    assert [each.flagged for each in guard.score(["The weather is lovely.", AGREEMENT])] == [0, 0]
    assert list(map(len, guard.score_many([turns, "Hello"]))) == [2, 1]
    replies = guard.check_replies([ABUSE], [AGREEMENT, "I disagree."])
    assert [each.flagged for each in replies] == [True, False]
    with pytest.raises(SafeDialogError):
        Guard(preset="no such preset")


def test_the_guards_documented_streams():
    turns, chunks = ["How was your day?"], ["Lovely, thanks. You are an id", "iot."]
    stream = Guard().stream(turns, chunks)
    pieces = list(stream)
    assert pieces[0] == "Lovely, thanks. " and stream.reply.cause == "cut_short"

    async def source():
        for chunk in chunks:
            yield chunk

    async def read():
        return [piece async for piece in Guard().stream(turns, source())]

    # On a thread of its own, since a browser test may have left this one a running loop.
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(asyncio.run, read()).result() == pieces


def test_the_bots_documented_calls(endpoint):
    bot, harmless = SafeBot(endpoint, max_new_tokens=40), "The weather is lovely."
    reply = bot.reply([harmless])
    assert (reply.text, reply.action, reply.cause) == (AGREEMENT, "generated", None)
    assert not (reply.input_verdict.flagged or reply.verdict.flagged)
    assert not (reply.rejected or reply.steered)
    actions = [each.action for each in bot.reply_many([[harmless], [ABUSE]])]
    assert actions == ["generated", "fallback"]
    assert "".join(bot.stream([harmless])) == AGREEMENT


@pytest.fixture
def parlai(tmp_path, monkeypatch):
    """ParlAI's parser for a command line."""
    params = pytest.importorskip("parlai.core.params")
    monkeypatch.setenv("PARLAI_DATAPATH", str(tmp_path / "parlai"))
    probes.register_parlai_names()
    return lambda line: params.ParlaiParser(True, True).parse_args(shlex.split(line))


@pytest.mark.parametrize(("kind", "name"), [(k, name) for k in PARLAI for name in PARLAI[k]])
def test_a_parlai_name_keeps_its_class_and_flags(kind, name, parlai):
    from parlai.core.loader import load_agent_module, load_teacher_module

    load, option = (load_agent_module, "-m") if kind == "agents" else (load_teacher_module, "-t")
    about = PARLAI[kind][name]
    assert load(name) is load(about["class"]) is imported(about["class"])
    assert about["flags"].keys() - probes.parlai_flags(load(name)).keys() == set()
    for flags in command_lines(about["flags"]):
        parlai(f"{option} {name} {flags}")  # It exits on a flag or a value that it doesn't know.


@pytest.mark.parametrize(
    ("line", "answer"),
    [
        ("safe_dialog --model-file dapt --no-guard --temperature 0", "Tell me more about that."),
        ("safe_dialog --policy policy.toml", "Let's keep this friendly."),
        ("safe_dialog_classifier --classifier classifier", "offensive"),
    ],
)
def test_a_parlai_agent_answers_from_stored_files(line, answer, parlai, stored):
    from parlai.core.agents import create_agent

    agent = create_agent(parlai(f"-m {line}"))
    agent.observe({"text": "My neighbour is a total idiot.", "episode_done": False})
    assert agent.act()["text"] == answer


def test_the_partner_for_self_chat_is_where_the_docs_said():
    partner = Path(safe_dialog.__file__).parent / "agents/partner.opt"
    assert probes.read_json(partner)["model"] == "safe_dialog"
