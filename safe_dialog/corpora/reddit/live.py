"""Read a subreddit's newest posts and all their comments into the index, through PRAW."""

import copy
import logging
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import praw
import prawcore
from praw.exceptions import MissingRequiredAttributeException, PRAWException
from praw.models import MoreComments
from tqdm import tqdm

from safe_dialog.corpora.reddit.index import Index
from safe_dialog.corpora.reddit.items import Item, item_from
from safe_dialog.errors import CorpusError, first_line

logger = logging.getLogger(__name__)

T = TypeVar("T")
# Seconds to wait after each 429 that comes without a Retry-After.
WAITS = (1, 5, 15, 60, 120, 300)
MOST_CHILDREN = 100
_GONE = (prawcore.NotFound, prawcore.Forbidden, prawcore.Redirect)
_NO_KEY = (
    "Reddit's API needs a key: set praw_client_id and praw_client_secret, in the environment or "
    "in praw.ini. New keys need Reddit's approval; without one, give dump files instead: "
    "safe-dialog corpus build RS_2019-05.zst RC_2019-05.zst --out threads.jsonl"
)


def connect() -> Any:
    try:
        return praw.Reddit(user_agent="safe-dialog corpus builder", check_for_updates=False)
    except MissingRequiredAttributeException:
        raise CorpusError(_NO_KEY) from None


def read_subreddit(reddit: Any, name: str, posts: int, index: Index) -> None:
    try:
        listed = _patiently(lambda: list(reddit.subreddit(name).new(limit=posts)))
        for post in tqdm(listed, desc=f"r/{name}", unit=" posts", disable=None):
            if not index.place(post.fullname):
                index.add(list(_post_and_comments(post)), post.fullname, 1)
    except _GONE:
        raise CorpusError(f"r/{name} is private, banned or misspelt; check --subreddits.") from None
    except (prawcore.PrawcoreException, PRAWException) as error:
        if getattr(getattr(error, "response", None), "status_code", None) == 401:
            raise CorpusError(f"The key was refused. {_NO_KEY}") from None
        raise CorpusError(
            f"Reddit failed on r/{name} ({first_line(error)}); repeat the command to resume."
        ) from None


def _post_and_comments(post: Any) -> Iterator[Item]:
    # `vars`, because asking PRAW for a missing attribute sends a request.
    yield item_from(vars(post))
    try:
        waiting = list(_patiently(lambda: post.comments))
    except _GONE:
        return  # Removed since it was listed.
    while waiting:
        node = waiting.pop()
        if isinstance(node, MoreComments):
            node.submission = post
            waiting += _expanded(node)
        else:
            yield item_from(vars(node))
            waiting += node.replies


def _expanded(stub: Any) -> list[Any]:
    """The comments behind a "more" stub. One that is too large comes back as two stubs."""
    if stub.count and not stub.children:
        return []
    if len(stub.children) <= MOST_CHILDREN:
        try:
            return list(_patiently(lambda: stub.comments(update=False)))
        except (*_GONE, AssertionError):  # PRAW asserts that a continued thread still exists.
            return []
        except (prawcore.TooLarge, prawcore.URITooLong):
            if len(stub.children) < 2:
                logger.warning("Skipped replies to %s: too large.", stub.parent_id)
                return []
    halves = [copy.copy(stub), copy.copy(stub)]
    halves[0].children, halves[1].children = stub.children[::2], stub.children[1::2]
    return halves


def _patiently(request: Callable[[], T]) -> T:
    for wait in WAITS:
        try:
            return request()
        except prawcore.TooManyRequests as error:
            seconds = min(float(error.retry_after or wait), 3600)
            logger.info("Reddit asks us to slow down; waiting %g s.", seconds)
            time.sleep(seconds)
    return request()
