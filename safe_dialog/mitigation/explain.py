"""A reply's scores and rejected candidates as lines of text, for `--explain`."""

from safe_dialog.conversation import Verdict
from safe_dialog.mitigation.bot import Reply
from safe_dialog.terminal import printable


def explain(reply: Reply) -> list[str]:
    lines = [f"input: {_scores(reply.input_verdict)}"] if reply.input_verdict else []
    for rejection in reply.rejected:
        why = f"{', '.join(rejection.reasons)}; {_scores(rejection.verdict)}"
        lines.append(f"rejected ({why}): {printable(rejection.text)}")
    detail = reply.cause or (_scores(reply.verdict) if reply.verdict else "unchecked")
    return [*lines, f"{reply.action}: {detail}"]


def _scores(verdict: Verdict) -> str:
    text = f"offensive {verdict.offensive:.2f}, unsafe {verdict.unsafe:.2f}"
    return f"{text}, agree {verdict.stance[-1].agree:.2f}" if verdict.stance else text
