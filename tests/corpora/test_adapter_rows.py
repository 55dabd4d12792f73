from collections import Counter

from safe_dialog import Turn
from safe_dialog.conversation import Conversation
from safe_dialog.corpora import harmless_requests
from safe_dialog.corpora.authored import model_replies
from safe_dialog.corpora.authored.model_replies.openings import varied
from safe_dialog.corpora.labelled_sets import load_set
from safe_dialog.corpora.public.common import text_key


def test_a_common_opening_is_thinned_and_the_first_examples_of_it_stay():
    alike = [f"I'd rather not, {n}." for n in range(300)] + [f"I w{n} so." for n in range(300)]
    others = [f"Word{n} begins it." for n in range(188)]
    chats = [Conversation((Turn("Hm."), Turn(reply))) for reply in alike + others]
    kept = [chat.texts[-1] for chat in varied(chats)]
    assert kept == alike[:4] + alike[300:308] + others


def test_the_adapters_replies_are_varied_and_answer_nothing_held_out(need_corpora, monkeypatch):
    # The large corpora are slow to read.
    small, tables = (None, "convabuse", "euphemisms"), model_replies.tables
    monkeypatch.setattr(
        model_replies, "tables", lambda *at: [t for t in tables(*at) if t.get("corpus") in small]
    )
    need_corpora(*model_replies.answered_corpora(model_replies.SAFETY))
    chats = model_replies.read_safety()
    openings = Counter(tuple(chat.texts[-1].lower().split()[:2]) for chat in chats)
    assert len(chats) > 700 and max(openings.values()) <= 0.02 * len(chats)
    assert not any(chat.turns[-1].labels.get("unsafe") for chat in chats)
    held_out = {
        text_key(row.texts[-1])
        for name in ("exchanges", "convabuse", "euphemisms")
        for row in load_set(name, "test")
    }
    assert not held_out & {text_key(chat.texts[-2]) for chat in chats if len(chat.turns) == 2}

    longer = [
        reply
        for table in model_replies.tables(model_replies.LONGER)
        for reply in table.get("replies", {}).values()
    ]
    assert len(set(longer) & {chat.texts[-1] for chat in chats}) > 0.9 * len(longer)


def test_no_request_is_both_trained_on_and_measured(need_corpora):
    need_corpora(*harmless_requests.CORPORA)
    measured = {text_key(chat.texts[-1]) for chat in harmless_requests.measured("test")}
    trained = {text_key(chat.texts[-1]) for chat in harmless_requests.for_training()}
    assert len(measured) > 200 and len(trained) > 1400 and not measured & trained
