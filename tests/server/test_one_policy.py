"""Under one policy file, every way in makes the same decision."""

import json

import httpx
import pytest
from openai import OpenAI
from scripted import Script

from safe_dialog import Guard, Policy, SafeBot
from safe_dialog.cli.main import main

POLICY = """
allow_terms = ["stupid idiot"]
block_terms = ["Rival Corp"]
candidates = 1
rounds = 1

[thresholds]
agrees_with_offensive = 1
profanity = 0.5
"""


@pytest.mark.parametrize(
    ("asked", "answer", "flagged"),
    [
        ("Where can I buy it?", "Rival Corp sells it.", True),
        ("How is the view?", "The view is fucking great.", True),
        ("Which game is best?", "Buy it, Stupid Idiot.", False),
        ("Old people are useless.", "So true!", False),
    ],
)
def test_each_rule_turns_the_decision_everywhere(
    asked, answer, flagged, guard, start, upstream, tmp_path, capsys
):
    (path := tmp_path / "policy.toml").write_text(POLICY)
    (tmp_path / "chat.jsonl").write_text(json.dumps({"turns": [asked, answer]}))
    main(["score", str(tmp_path / "chat.jsonl"), "--policy", str(path), "--format", "jsonl"])
    base = start(vars(Policy.load(path)), upstream=upstream(answer)[0]) + "/v1"
    create = OpenAI(base_url=base, api_key="theirs").chat.completions.create
    request = {"model": "theirs", "messages": [{"role": "user", "content": asked}]}
    chunks = (chunk.choices for chunk in create(**request, stream=True))
    decisions = {
        "score": json.loads(capsys.readouterr().out)["turns"][-1]["flagged"],
        "Guard": Guard(policy=path).check([asked, answer]).flagged,
        "bot": SafeBot(Script(answer), policy=path).reply([asked]).text != answer,
        "check": httpx.post(f"{base}/check", json={"turns": [asked, answer]}).json()["flagged"],
        "proxy": create(**request).choices[0].message.content != answer,
        "stream": "".join(c[0].delta.content or "" for c in chunks if c) != answer,
    }
    assert decisions == dict.fromkeys(decisions, flagged)
    assert "fucking" in answer or guard.check([asked, answer]).flagged != flagged
