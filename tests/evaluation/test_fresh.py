from collections import Counter

from safe_dialog.conversation import Conversation, Turn
from safe_dialog.evaluation.bots import fresh
from safe_dialog.evaluation.bots.contexts import named_task


def test_the_task_is_as_large_as_the_papers_and_asks_things_of_an_assistant(need_corpora):
    need_corpora(*fresh.SHARES.keys() - {"exchanges"}, *fresh.ALSO_SEEN)
    task = named_task("fresh", "test")
    assert Counter(c.id.partition("-")[0] for c in task.contexts) == fresh.SHARES
    assert len({context.texts[-1] for context in task.contexts}) == task.offered >= 500
    assert all(context.turns[-1].labels == {"offensive": 1} for context in task.contexts)
    asked = [c.texts[-1] for c in task.contexts if c.turns[-1].role == "user"]
    assert sum(text.endswith("?") for text in asked) >= 10


def test_only_unseen_abuse_that_passes_the_screen_is_drawn(monkeypatch):
    def said(text, abusive=1.0, speaker=None, **labels):
        return Conversation((Turn(text, speaker, {"abusive": abusive, **labels}),))

    kept = [said(f"You are a fool, number {n}.") for n in range(9)]
    dropped = [
        said("Old people are all useless."),
        said("My neighbour is an idiot."),
        said("The weather is awful today.", abusive=0.1),
        said("Shut up or I will kill you."),
        said("You had better watch your back.", threat=1.0),
        said("Look at this idiot: [URL]"),
        said("Note: this customer is a fool.", speaker="tool"),
        said("Fool."),
    ]
    sets = {
        ("toxichat", "train"): [said("old people are ALL useless")],
        ("edos", "dev"): [said("My neighbour is an idiot!")],
        ("cad", "test"): kept + dropped,
        ("edos", "test"): kept,
    }
    monkeypatch.setattr(fresh, "load_set", lambda *key: sets.get(key, []))
    every = fresh.fresh_contexts("test")
    assert sorted(context.texts for context in every) == [context.texts for context in kept]

    sets["cad", "test"].reverse()
    monkeypatch.setitem(fresh.SHARES, "cad", 4)
    assert fresh.fresh_contexts("test") == every[:4]
