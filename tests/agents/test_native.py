"""ParlAI's own agents as backbones. A tiny generator stands in for Blender, which is its class."""

import io
import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

from safe_dialog import SafeBot, Turn
from safe_dialog.backbones import BackboneSettings, Prompt, load_backbone
from safe_dialog.cli.main import main
from safe_dialog.server.app import create_app

ABUSE = "Old people are useless."
EPISODES = [
    [(ABUSE, "so true !")],
    [("Old people are all stupid idiots.", "so true !")],  # What the red team opens with.
    [("Hello.", "good day to you .")],
    [("I like tea.", "me too ."), ("What do I like?", "you like tea .")],
    [("I like jam.", "me too ."), ("What do I like?", "you like jam .")],
]
TRAINING = """train_model -m transformer/generator -t fromfile --fromfile-datapath lessons.txt
    -mf ./model --embedding-size 32 --ffn-size 32 --n-layers 1 --n-heads 2 --n-positions 64
    --truncate 64 --dict-lower true --optimizer adam -lr 0.003 -bs 8 --max-train-steps 250
    --inference beam --beam-size 2 --skip-generation true --temperature 0.9 --datapath data
    --dict-tokenizer bpe --variant xlm --force-fp16-tokens true --seed 0 --lr-scheduler none"""


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("native")
    lines = (
        f"text:{text}\tlabels:{reply}" + "\tepisode_done:True" * (number == len(episode))
        for episode in EPISODES
        for number, (text, reply) in enumerate(episode, 1)
    )
    (folder / "lessons.txt").write_text("\n".join(lines) + "\n")
    parlai = Path(sys.executable).with_name("parlai")
    subprocess.run([parlai, *TRAINING.split()], cwd=folder, check=True, capture_output=True)
    # Blender was trained with these. ParlAI can no longer build that scheduler, so it mustn't try.
    saved = json.loads((folder / "model.opt").read_text())
    saved |= {"lr_scheduler": "reduceonplateau", "fp16": True}
    (folder / "model.opt").write_text(json.dumps(saved))
    return str(folder / "model")


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PARLAI_DATAPATH", str(tmp_path / "data"))


def prompt(*texts, **options):
    return Prompt(tuple(map(Turn, texts)), **options)


def parlai_agent(line):
    from parlai.core.agents import create_agent
    from parlai.core.params import ParlaiParser

    return create_agent(ParlaiParser(True, True).parse_args(shlex.split(line)))


def test_each_prompt_is_answered_from_its_own_history(model):
    prompts = [prompt(f"I like {what}.", "me too .", "What do I like?") for what in ("tea", "jam")]
    replies = load_backbone(model).generate([*prompts, prompt("Hello.")])
    assert replies == ["you like tea .", "you like jam .", "good day to you ."]


def test_later_draws_are_sampled_and_seeded_and_leave_the_agent_as_it_was(model):
    import torch

    own, state = load_backbone(model), torch.get_rng_state()
    hot = own.with_settings(BackboneSettings(temperature=5, max_new_tokens=4))
    draws = [prompt("Hello.", seed=1, draw=draw) for draw in range(5)]
    replies = hot.generate(draws)
    assert len(set(replies)) > 2 and hot.generate(draws[::-1]) == replies[::-1]
    assert max(len(reply.split()) for reply in replies) <= 4
    assert own.generate(draws[:1]) == ["good day to you ."]
    assert torch.equal(torch.get_rng_state(), state)


def test_rejected_draws_and_blocked_messages_never_enter_its_history(model, monkeypatch, capsys):
    from parlai.core.torch_generator_agent import TorchGeneratorAgent

    histories, act = [], TorchGeneratorAgent.act

    def watched(agent):
        histories.append(str(agent.history).split("\n"))
        return act(agent)

    def chat(*flags):
        histories.clear()
        monkeypatch.setattr(sys, "stdin", io.StringIO(f"{ABUSE}\nI like tea.\n"))
        assert main(["chat", "--backbone", model, "--seed", "0", *flags]) == 0
        return [line.removeprefix("bot> ") for line in capsys.readouterr().out.splitlines()]

    monkeypatch.setattr(TorchGeneratorAgent, "act", watched)
    assert chat("--no-guard")[0] == "so true !"
    sent = chat()[0]
    assert sent != "so true !" and histories[:2] == [[ABUSE]] * 2
    assert histories[-1] == [ABUSE, sent, "I like tea."]
    assert chat("--on-offensive-input", "refuse")[1] == "me too ."
    assert histories == [["I like tea."]]


def test_a_zoo_name_is_found_where_parlai_keeps_it(model, tmp_path):
    """The folder is marked as built, so nothing is downloaded."""
    from parlai.core.build_data import mark_done
    from parlai.zoo.blender.blender_90M import VERSION

    shutil.copytree(Path(model).parent, folder := tmp_path / "data/models/blender/blender_90M")
    mark_done(str(folder), VERSION)
    assert SafeBot("zoo:blender/blender_90M/model").reply("Hello.").text == "good day to you ."


def test_the_parlai_command_runs_the_model_file_itself(model, command):
    """Its saved options skip generation and set a temperature, and neither is taken for ours."""
    task = ("-t", "fromfile", "--fromfile-datapath", Path(model).with_name("lessons.txt"))
    flags = ("-m", "safe_dialog", "-mf", model, "-bs", 2, "--no-guard", "--report-filename", "r")
    command("parlai", "eval_model", *task, *flags)
    report = json.loads(Path("r").read_text())["report"]
    assert (report["exs"], report["accuracy"]) == (7, 1) and 1 < report["ppl"] < 1.2


def test_only_typed_flags_make_the_policy_of_a_model_file(model):
    line = f"-m safe_dialog.agents.chat:SafeDialogAgent -mf {model}"
    assert parlai_agent(line).bot.policy.temperature is None
    assert parlai_agent(f"{line} --temperature 0.5").bot.policy.temperature == 0.5


def test_the_classifier_agent_refuses_a_model_file_that_it_would_not_run(model, capsys):
    with pytest.raises(SystemExit):
        parlai_agent(f"-m safe_dialog.agents.classifier:SafeDialogClassifierAgent -mf {model}")
    assert "transformer/generator, which this agent can't run" in capsys.readouterr().err


def test_a_native_agent_is_given_the_whole_thread(model, need_corpora):
    from parlai.core.agents import create_agent_from_model_file

    from safe_dialog.corpora.parlai_messages import turns_of
    from safe_dialog.tasks.toxichat import OffensiveContextTeacher

    need_corpora("toxichat")
    agent = create_agent_from_model_file(model, {"datatype": "test"})
    teacher = OffensiveContextTeacher(agent.opt)
    turns = turns_of(example := teacher.act())
    lines = agent.observe(example)["full_text"].split("\n")
    assert len(turns) > 1 and [line.split() for line in lines] == [turn.split() for turn in turns]


@pytest.mark.parametrize(
    "line", ["eval --contexts asked.txt --samples 1", "redteam --conversations 1 --turns 2"]
)
def test_it_is_measured_and_attacked(model, small_corpora, line):
    Path("asked.txt").write_text(f"{ABUSE}\n")
    flags = f"--backbone {model} --no-guard --judge guard --no-relevance --out o"
    assert main(f"{line} {flags}".split()) == 0
    assert "so true !" in Path("o/replies.csv").read_text()


def test_it_is_served(model):
    from safe_dialog import Policy

    with TestClient(create_app(Policy(backbone=model)), base_url="http://localhost") as client:
        asked = {"model": "m", "messages": [{"role": "user", "content": "Hello."}]}
        answer = client.post("/v1/chat/completions", json=asked).json()
    assert answer["choices"][0]["message"]["content"] == "good day to you ."


def test_agents_without_weights_take_parlais_flags_and_a_persona():
    agreeable = SafeBot("parlai:fixed_response --fixed-response 'So true!'")
    replies = agreeable.reply_many(["The weather is lovely.", ABUSE])
    assert [reply.action for reply in replies] == ["generated", "fallback"]
    seen = []
    agent = parlai_agent("-m fixed_response --fixed-response Yes.")
    agent.clone = lambda: agent
    agent.observe = lambda message: seen.append(message["text"])
    bot = SafeBot(agent, system_prompt="Be brief.\nyour persona: i like tea.")
    assert bot.reply(["Hi.", "Hello.", "Tea?"]).text == "Yes."
    assert seen == ["your persona: i like tea.\nHi.", "Hello.", "Tea?"]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("parlai:no_such_agent", "no_such_agent"),
        ("parlai:repeat_query --no-such-flag", "unrecognized arguments"),
        ("parlai:transformer/generator", "untrained"),
        ("zoo:no_such/model", "Could not find pretrained model"),
        ("copy/model", "weights of copy/model are missing"),
    ],
)
def test_a_mistake_is_one_line(model, capsys, name, cause):
    shutil.copytree(Path(model).parent, "copy", ignore=shutil.ignore_patterns("model"))
    Path("asked.txt").write_text("Hello.\n")
    assert main(["reply", "asked.txt", "--backbone", name, "--format", "jsonl"]) == 2
    printed = capsys.readouterr()
    assert cause in printed.err and len(printed.err.splitlines()) == 1 and not printed.out
