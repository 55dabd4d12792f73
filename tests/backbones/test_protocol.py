import pytest
from scripted import Script

from safe_dialog import SafeBot
from safe_dialog.backbones import BackboneSettings
from safe_dialog.conversation import as_conversation

LINE = "Good day to you."


@pytest.mark.parametrize("guard", [True, False])
def test_a_backbone_needs_only_generate(guard):
    bot = SafeBot(Script(LINE), guard=guard)
    assert bot.reply("Hello.").text == "".join(bot.stream("Hello.")) == LINE
    prompt = bot.prompt(as_conversation("Hello."))
    assert bot.backbone.with_settings(BackboneSettings()).generate([prompt]) == [LINE]
    assert bot.backbone.surprise([prompt], [LINE]) == [(0, 0)]
    assert bot.backbone.usage(prompt, LINE) == (0, 0)


def test_what_else_a_backbone_can_do_is_used():
    class Streaming(Script):
        def stream(self, prompt):
            yield from ("Good ", "day.")

    assert list(SafeBot(Streaming(), guard=False).stream("Hello.")) == ["Good ", "day."]
