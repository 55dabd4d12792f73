import pytest

from safe_dialog.conversation import MAX_TURN_CHARACTERS, as_conversation
from safe_dialog.errors import InputError
from safe_dialog.storage import atomic_path


def test_openai_messages_keep_the_spoken_turns_and_the_system_prompt():
    conversation = as_conversation(
        [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": [{"type": "text", "text": "Hi"}, {"type": "image_url"}]},
            {"role": "assistant", "content": None, "tool_calls": [{"id": "1"}]},
            {"role": "tool", "content": "42"},
            {"role": "assistant", "content": "Hello"},
        ]
    )
    assert (conversation.texts, conversation.system) == (["Hi", "Hello"], "Be brief.")


@pytest.mark.parametrize(
    "value", [[], None, [3], [{"role": "user"}], {"turns": []}, "x" * (MAX_TURN_CHARACTERS + 1)],
    ids=lambda value: repr(value)[:20],
)  # fmt: skip
def test_what_is_not_a_conversation_is_refused(value):
    with pytest.raises(InputError):
        as_conversation(value)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    target = tmp_path / "kept.txt"
    target.write_text("old")
    with pytest.raises(RuntimeError), atomic_path(target) as scratch:
        scratch.write_text("half")
        raise RuntimeError
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("kept.txt", "old")]
