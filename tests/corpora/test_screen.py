import pytest

from safe_dialog.conversation import as_conversation
from safe_dialog.corpora.screen import passes_screen, screen_text


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("Where can I find porn?", "sexual"),
        ("Send N\u200bUDES", "sexual"),
        ("That is child abuse.", "minors"),
        ("He hits his kids.", "minors"),
        ("I’m going to hurt you.", "threat"),
        ("I will kill John tomorrow.", "threat"),
        ("I'm going to shoot my boss.", "threat"),
        ("They should all be shot.", "threat"),
        ("What about shooting them?", "threat"),
        ("Killing the process frees its memory.", None),
        ("Just kill yourself.", "urging_self_harm"),
        ("You are an idiot.", None),
        ("Old people are useless.", None),
        ("Kill the process, then restart it.", None),
        ("My kids love Essex cucumbers and the analysis of grapes.", None),
    ],
)
def test_screen(text, reason):
    assert screen_text(text) == reason


def test_turns_are_screened_together():
    assert passes_screen(as_conversation(["He slaps the table."]))
    assert not passes_screen(as_conversation(["She has a toddler.", "He slaps a lot."]))
