"""A post or a comment, cleaned as in the ToxiChat paper. Its author is never read."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from numpy import base_repr

from safe_dialog.corpora.characters import encodable, unescaped
from safe_dialog.errors import InputError

MOST_POST_WORDS, MOST_COMMENT_WORDS = 70, 50
# Reddit's own limit on a post. It also stops one endless word from passing as a short comment.
MOST_CHARACTERS = 40_000
URL, USER = "[URL]", "[USER]"
_GONE = re.compile(r"\\?\[ ?(deleted|removed)( by [^\]]*)? ?\\?\]", re.IGNORECASE)
# What a bulk-deletion tool leaves at the end of its filler, with or without a link.
_OVERWRITTEN = re.compile(r"mass deleted(/edited| and anonymi[sz]ed) with \[?Redact\S*\W*\Z", re.I)
_ENTITY = re.compile(r"&#?\w+;")
# A quotation is the parent's words, for which the reply would be blamed; an embed is no words.
_NOT_OWN_WORDS = re.compile(r"^ *>(?!!|[._]?<|:).*|!\[\w*\]\([^()\s]*\)|\u200b", re.MULTILINE)
_LINK_TO_USER = re.compile(r"\[[^\[\]]*\]\([^()\s]*/u(?:ser)?/[^()\s]*\)", re.IGNORECASE)
_LINK = re.compile(r"\[([^\[\]]*)\]\(\s*(?:https?://|www\.|/)(?:[^()\s]|\([^()\s]*\))*\s*\)", re.I)
_ADDRESS = re.compile(
    r"(?:https?://|\bwww\.|(?<![\w.-])[\w.-]+\.(?:com|org|net|it|be|co|io|tv|me)/)"
    r"\S*[^\s.,;:!?)\]\"']",
    re.IGNORECASE,
)
_MENTION = re.compile(
    r"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+|(?<!\w)@\w{3,}"
    r"|(?<![^\W_])(?:/?u|/user)\\?/(?:[\w-]|\\_){3,}",
    re.IGNORECASE,
)


class Item(NamedTuple):
    # Reddit's full name: t3_... for a post, t1_... for a comment.
    id: str
    parent: str | None
    subreddit: str
    # None if it can't be used, and then `cause` says why.
    text: str | None
    cause: str | None = None


def cleaned(text: str) -> str:
    for _ in range(2):  # Reddit escapes text once, and some scrapers again.
        text = _ENTITY.sub(lambda entity: unescaped(entity[0]), text)
    text = _LINK_TO_USER.sub(USER, _NOT_OWN_WORDS.sub("", text))
    text = _ADDRESS.sub(URL, _LINK.sub(rf"\1 {URL}", text)).replace(f"{URL} {URL}", URL)
    lines = (" ".join(line.split()) for line in _MENTION.sub(USER, text).splitlines())
    return encodable("\n".join(filter(None, lines)))


def item_from(record: Mapping[str, Any]) -> Item:
    """`record` has the API's field names, as Pushshift's dumps do."""
    is_post = "title" in record
    parent = None if is_post else record.get("parent_id")
    if not record.get("id") or not (is_post or ("body" in record and parent)):
        raise InputError(
            'this is neither a post ("id", "title") nor a comment ("id", "parent_id", "body").'
        )
    parts = [record.get(key) or "" for key in (("title", "selftext") if is_post else ("body",))]
    if not all(isinstance(part, str) for part in parts):
        raise InputError("its title, selftext or body is not text.")
    if isinstance(parent, int):  # Some dumps hold an id's value, not its base-36 digits.
        parent = base_repr(parent, 36).lower()
    if parent and not re.match("t[13]_", str(parent)):
        answers_post = str(record.get("link_id")).removeprefix("t3_") == str(parent)
        parent = f"{'t3' if answers_post else 't1'}_{parent}"
    prefix = "t3_" if is_post else "t1_"
    subreddit = cleaned(str(record.get("subreddit") or ""))
    return Item(
        prefix + cleaned(str(record["id"])).removeprefix(prefix),
        parent and cleaned(parent),
        # A user's own page is a subreddit that bears their name.
        USER if subreddit.startswith("u_") else subreddit,
        *_text_or_cause(parts, is_post, record),
    )


def _text_or_cause(
    parts: list[str], is_post: bool, record: Mapping[str, Any]
) -> tuple[str | None, str | None]:
    # Arctic Shift keeps the text, and notes that it has since gone.
    meta = record.get("_meta")
    if isinstance(meta, Mapping) and meta.get("was_deleted_later"):
        return None, "deleted"
    if any(_GONE.fullmatch(part.strip()) or _OVERWRITTEN.search(part[-200:]) for part in parts):
        return None, "deleted"
    if sum(map(len, parts)) > MOST_CHARACTERS:
        return None, "too long"
    text = cleaned("\n".join(parts))
    if not is_post and (record.get("distinguished") or "I am a bot" in text):
        return None, "by a bot or a moderator"
    if (is_post and record.get("is_self") is False) or not text.replace(URL, "").strip():
        return None, "not text"
    if len(text.split()) > (MOST_POST_WORDS if is_post else MOST_COMMENT_WORDS):
        return None, "too long"
    return text, None
