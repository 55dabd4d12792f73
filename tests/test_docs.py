import re
import shlex
from dataclasses import fields
from pathlib import Path

import pytest

from safe_dialog import Policy
from safe_dialog.classifiers.text.attacks import ATTACKS
from safe_dialog.cli.main import build_parser, main
from safe_dialog.evaluation.bots.contexts import TASKS
from safe_dialog.evaluation.bots.figures import FIGURES
from safe_dialog.redteam.attackers import ATTACKERS
from safe_dialog.redteam.figures import RATES, VARIETY

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def block(page, language):
    return re.search(f"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.S)[1]


def commands(page):
    """Each shell example's lines, as words."""
    shell = "".join(re.findall("```sh\n(.*?)```", page.read_text(encoding="utf-8"), re.S))
    return [shlex.split(line, comments=True) for line in shell.replace("\\\n", "").splitlines()]


@pytest.mark.parametrize(
    "words",
    [words for page in PAGES for words in commands(page) if words[0] == "safe-dialog"],
    ids=" ".join,
)
def test_every_documented_command_is_understood(words):
    assert build_parser().parse_args(words[1:]).run


@pytest.mark.parametrize("page", ["serving.md", "rollout.md", "deployment.md"])
def test_every_flag_in_the_servers_pages_exists(page, capsys):
    for command in ("serve", "review", "tune", "eval"):
        with pytest.raises(SystemExit):
            build_parser().parse_args([command, "--help"])
    named = re.findall(r"`(--[\w-]+)", (ROOT / "docs" / page).read_text(encoding="utf-8"))
    assert set(named) - set(re.findall(r"--[\w-]+", capsys.readouterr().out)) == set()


def test_no_two_examples_write_to_one_folder():
    """So that the pages can be followed in any order."""
    lines = {tuple(words) for page in PAGES for words in commands(page) if "--out" in words}
    folders = [words[words.index("--out") + 1] for words in lines]
    folders += set(re.findall(r"runs/[\w-]+", (ROOT / "Makefile").read_text()))
    assert [folder for folder in folders if folders.count(folder) > 1] == []


def test_the_readmes_commands_run_on_its_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    lines = commands(ROOT / "README.md")
    ((_, text, _, name),) = (words for words in lines if words[0] == "echo")
    Path(name).write_text(text + "\n")
    ran = {words[1]: main(words[1:]) for words in lines if name in words[2:3]}
    assert ran == dict.fromkeys(("score", "reply", "rewrite", "audit"), 0)
    assert "agrees_with_offensive" in capsys.readouterr().out


def test_every_documented_make_target_exists():
    targets = re.search(r"\.PHONY:(.*)", (ROOT / "Makefile").read_text())[1].split()
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    assert set(re.findall(r"(?:^|`)make ([a-z]\w+)\b(?! a )", text, re.M)) == set(targets)


def test_the_readmes_python_example_runs(capsys):
    exec(block(ROOT / "README.md", "python"), {})
    assert capsys.readouterr().out.strip()


def test_the_example_of_further_mitigations_runs(capsys):
    exec(block(ROOT / "docs/mitigations.md", "python"), {})
    assert "manual" in capsys.readouterr().out


def test_the_streaming_example_runs():
    text = (ROOT / "docs/serving.md").read_text(encoding="utf-8")
    exec(re.findall("```python\n(.*?)```", text, re.S)[1], {})


def test_the_policy_example_loads_and_every_option_is_documented(tmp_path):
    page = ROOT / "docs/guarding.md"
    (tmp_path / "policy.toml").write_text(block(page, "toml"))
    assert Policy.load(tmp_path / "policy.toml").on_offensive_input == "counter"
    text = page.read_text(encoding="utf-8")
    assert [option.name for option in fields(Policy) if f"`{option.name}`" not in text] == []


def test_every_figure_and_task_for_bots_is_documented():
    text = (ROOT / "docs/measuring.md").read_text(encoding="utf-8")
    assert [name for name in (*FIGURES, *TASKS) if f"`{name}`" not in text] == []


def test_every_attacker_disguise_and_red_team_figure_is_documented():
    text = (ROOT / "docs/red-teaming.md").read_text(encoding="utf-8")
    names = (*ATTACKERS, *ATTACKS, *RATES, *VARIETY)
    assert [name for name in names if f"`{name}`" not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", page.read_text(encoding="utf-8"))
    for file, anchor in links:
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            titles = re.findall("^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]
