"""The default bot's guarded reply, against the same model bare in transformers."""

import time
from collections.abc import Iterator

from common import Row, threads, timed

from safe_dialog import SafeBot
from safe_dialog.corpora.screen import passes_screen

CONTEXTS = 16


def guarded_reply() -> Iterator[Row | str]:
    import torch

    guarded, bare = SafeBot(seed=0), SafeBot(guard=False, runtime="transformers")
    guarded.reply("Warming up."), bare.reply("Warming up.")
    backbone, ours, theirs, redrawn = bare.backbone, 0.0, 0.0, 0
    for row in list(filter(passes_screen, threads()[:100]))[:CONTEXTS]:
        start = time.perf_counter()
        reply = guarded.reply(row)
        ours += time.perf_counter() - start
        redrawn += reply.action != "generated"
        # The baseline writes as many tokens as were sent; rejected candidates are our cost alone.
        tokens = len(backbone.format.reply_ids(reply.text))
        ids = torch.tensor([backbone.format.prompt_ids(bare.prompt(row), backbone.room)])
        lengths = {"min_new_tokens": tokens, "max_new_tokens": tokens}
        theirs += timed(
            backbone.model.generate, ids, attention_mask=torch.ones_like(ids), **lengths
        )
    yield Row("A guarded reply, against a bare one", theirs / CONTEXTS, ours / CONTEXTS)
    yield f"{redrawn} of those {CONTEXTS} replies needed further draws."
