import argparse

import pytest

from safe_dialog import Policy
from safe_dialog.errors import InputError
from safe_dialog.mitigation.flags import add_policy_flags, policy_from_flags


def test_flags_override_the_file_and_the_file_overrides_the_defaults(tmp_path):
    path = tmp_path / "policy.toml"
    path.write_text(
        'on-offensive-input = "refuse"\r\ncandidates = 5\r\nseed = 1', encoding="utf-16"
    )
    parser = argparse.ArgumentParser()
    add_policy_flags(parser)
    policy = policy_from_flags(
        vars(parser.parse_args(["--policy", str(path), "--seed=0", "--no-guard"]))
    )
    assert policy == Policy(on_offensive_input="refuse", candidates=5, seed=0, guard=False)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("candidate = 2", "did you mean candidates"),
        ('candidates = "two"', "must be int"),
        ("candidates = 0", "from 1 to 64"),
        ("threshold = nan", "from 0 to 1"),
        ('preset = "hard"', "strict, balanced, lenient"),
        ("preset = strict", "line 1"),
        ("format_version = 2", "upgrade"),
    ],
)
def test_a_mistake_names_the_file_and_the_fix(tmp_path, text, problem):
    (tmp_path / "policy.toml").write_text(text + "\n")
    with pytest.raises(InputError, match=f"policy.toml: .*{problem}"):
        Policy.load(tmp_path / "policy.toml")
