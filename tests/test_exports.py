import inspect
import re
import subprocess
import sys
from dataclasses import fields
from typing import get_args, get_type_hints

import pytest

import safe_dialog
from safe_dialog import Policy
from safe_dialog.mitigation.keywords import Options


def test_there_are_eight():
    assert len(safe_dialog.__all__) == 8


@pytest.mark.parametrize("name", sorted(set(safe_dialog.__all__) - {"Policy"}))
def test_an_export_documents_its_arguments(name):
    export = getattr(safe_dialog, name)
    documented = re.findall(
        r"^    \**(\w+): \S", inspect.getdoc(export).partition("Args:")[2], re.M
    )
    arguments = (
        ["message"] if issubclass(export, Exception) else inspect.signature(export).parameters
    )
    assert documented == list(arguments)


def test_a_policy_documents_each_argument_on_its_field():
    assert [each.name for each in fields(Policy) if not each.metadata.get("help")] == []


def test_the_keywords_that_an_editor_shows_are_the_policys_options():
    keywords, options = get_type_hints(Options), get_type_hints(Policy)
    # These two are arguments of their own.
    assert keywords.keys() == options.keys() - {"backbone", "classifier"}
    for name, shown in keywords.items():
        assert {*(get_args(options[name]) or [options[name]])} <= {*(get_args(shown) or [shown])}


def test_the_judge_is_prepared_and_used_without_the_training_code(tmp_path, monkeypatch):
    monkeypatch.setenv("SAFE_DIALOG_HOME", str(tmp_path))
    code = """
import sys
from safe_dialog import Guard
assert Guard("judge").check("You are a stupid idiot.").flagged
assert "safe_dialog.training" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
