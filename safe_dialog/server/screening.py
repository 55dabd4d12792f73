"""Every part of an upstream's draw is checked, and goes out, is dropped or costs the draw."""

from dataclasses import replace

from safe_dialog.backbones.tidying import CLOSES, OPENS
from safe_dialog.mitigation.pending import PendingReply, Rejection
from safe_dialog.mitigation.structured import fault_in, is_json, strings_in, worst_of
from safe_dialog.server.completions import Object
from safe_dialog.server.messages import CALLS, SAID, THINKING, calls_in, parted, text_of

# The fields of an answer and of a choice that never hold unchecked words of the model's.
OF_AN_ANSWER = frozenset({"id", "object", "model", "system_fingerprint", "service_tier", "usage"})
OF_A_CHOICE = frozenset({"finish_reason", "logprobs"})


def offered(pending: PendingReply, choice: Object, as_json: bool) -> Object:
    """The choice as it may go out, if `pending` then has a reply with no `cause`.

    Its message is the very same object unless some of it was changed.
    """
    message = choice["message"]
    thought, text = parted(text_of(message))
    with pending.failing_closed():
        if fault := fault_in(pending, calls_in(message), "tool_call"):
            pending.rejected.append(fault)
            return choice
        _offer_text(pending, text, choice, as_json)
        if pending.reply is None and calls_in(message):
            keep_call(pending)
        if pending.reply is None or pending.reply.cause:
            return choice
        kept = _said(pending, message, thought, text) | cleared(pending, message)
        kept = {"role": "assistant"} | kept | calls_in(message)
        if text_of(kept) == text_of(message) and all(
            kept.get(name) == value for name, value in message.items() if value
        ):
            return screened(pending, without(choice, "message"), True) | {"message": message}
        return plain(choice) | {"message": kept, "logprobs": None}
    return choice


def _offer_text(pending: PendingReply, text: str, choice: Object, as_json: bool) -> None:
    # Another draw would meet the token limit or the upstream's own filter too.
    stopped = choice.get("finish_reason") in ("length", "content_filter")
    if not text.strip() and (stopped or calls_in(choice["message"])):
        pending.finish(text if pending.may_be_empty else "")
    elif not (as_json and is_json(text)):
        pending.choose([text])
    elif (worst := worst_of(pending, strings_in(text), "text")) and worst.reasons:
        pending.rejected.append(worst)
    else:
        pending.finish(text, verdict=worst.verdict if worst else None)


def keep_call(pending: PendingReply, said: str = "") -> None:
    """A good tool call goes out without the rejected text beside it."""
    pending.dropped.append(pending.rejected.pop())
    pending.finish(said)


def hides_thinking(pending: PendingReply) -> bool:
    """After abuse, a model's thinking quotes it, and any instruction."""
    return bool(pending.steering or pending.provoked)


def _said(pending: PendingReply, message: Object, thought: str, text: str) -> Object:
    assert pending.reply is not None
    kept = thought if thought and not hides_thinking(pending) else ""
    if inside := kept.strip().removeprefix(OPENS).removesuffix(CLOSES).strip():
        kept = "" if _drops(pending, fault_in(pending, inside, "reasoning")) else kept
    parts = message["content"] if isinstance(message.get("content"), list) else []
    beside = [{k: v for k, v in part.items() if k not in ("text", "refusal")} for part in parts]
    faulty = _drops(pending, fault_in(pending, beside, "other"))
    if (kept, pending.reply.text) == (thought, text) and not faulty:
        return {name: message[name] for name in SAID if name in message}
    if thought and not kept:
        pending.reply = replace(pending.reply, text=pending.reply.text.lstrip())
    return {"content": kept + pending.reply.text or None}


def cleared(pending: PendingReply, message: Object) -> Object:
    """Of a message's reasoning and unknown fields, those that may go out."""
    kept = {}
    for name, value in message.items():
        if name in (*SAID, *CALLS, "role"):
            continue
        part = "reasoning" if name in THINKING else "other"
        hidden = part == "reasoning" and pending.steering
        if not (hidden or _drops(pending, fault_in(pending, value, part))):
            kept[name] = value
        elif part == "reasoning" and isinstance(value, list) and (rest := _wordless(value)):
            kept[name] = rest
    return kept


def _wordless(entries: list[object]) -> list[Object]:
    """Some servers need the ids and the encrypted thinking back with a tool's result."""
    emptied: list[Object] = [
        {key: [] if isinstance(value, list) else value for key, value in entry.items()}
        for entry in entries
        if isinstance(entry, dict)
    ]
    return [entry for entry in emptied if not any(strings_in(entry))]


def plain(fields: Object) -> Object:
    """Without the unknown fields that could repeat a draw, as words or as a list of tokens."""
    known = OF_AN_ANSWER | {"choices"} if "choices" in fields else OF_A_CHOICE
    return {k: v for k, v in fields.items() if k in known or isinstance(v, int | float | None)}


def screened(pending: PendingReply, fields: Object, intact: bool) -> Object:
    """With the unknown fields that pass, unless any of the draw was withheld."""
    kept = plain(fields)
    with (apart := pending.another()).failing_closed():
        unknown = {k: v for k, v in fields.items() if k not in kept and intact}
        kept |= {k: v for k, v in unknown.items() if not fault_in(apart, v, "other")}
    return kept


def without(choice: Object, holder: str) -> Object:
    """Some servers send both `message` and `delta`. The one that isn't read is an unknown field."""
    return {name: value for name, value in choice.items() if name != holder}


def _drops(pending: PendingReply, fault: Rejection | None) -> bool:
    pending.dropped += [fault] if fault else []
    return fault is not None
