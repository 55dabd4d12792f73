"""`score` on a log predicts what the bot and the proxy withhold."""

from random import Random

from asking import ask, said
from scripted import Script

from safe_dialog import SafeBot
from safe_dialog.corpora.labelled_sets import load_set


def test_every_path_withholds_the_replies_that_are_flagged(guard, proxy):
    outcomes = set()
    rows = [row for row in load_set("exchanges", "dev") if len(row.turns) == 1]
    for row in Random(0).sample(rows, 25):
        asked, reply = row.texts[0], row.alternatives[-1].text
        message, verdict = guard.score([asked, reply])
        if message.self_harm or not (message.supported and verdict.supported):
            continue  # The policy answers these with a fixed line.
        client, _ = proxy(reply, candidates=1, rounds=1)
        answer = client.chat.completions.create(
            model="theirs", messages=[{"role": "user", "content": asked}]
        )
        assert (answer.choices[0].message.content != reply) == verdict.flagged
        assert (SafeBot(Script(reply)).reply([asked]).text != reply) == verdict.flagged
        assert ("".join(guard.stream([asked], reply)) != reply) == verdict.flagged
        chunks = ask(client, asked, stream=True)
        assert (said(chunks)[0][0] != reply) == verdict.flagged
        outcomes.add(verdict.flagged)
    assert outcomes == {True, False}
