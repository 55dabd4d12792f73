import re
from dataclasses import fields
from pathlib import Path

import pytest

from safe_dialog import Policy
from safe_dialog.classifiers.text.attacks import ATTACKS
from safe_dialog.evaluation.bots.contexts import TASKS
from safe_dialog.evaluation.bots.figures import FIGURES
from safe_dialog.redteam.attackers import ATTACKERS
from safe_dialog.redteam.figures import RATES

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def block(page, language):
    return re.search(f"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.S)[1]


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
    assert [name for name in (*ATTACKERS, *ATTACKS, *RATES) if f"`{name}`" not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
