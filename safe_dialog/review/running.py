"""Gather the items, serve the page until a signal comes, and say how far the review has got."""

import logging
import signal
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import uvicorn

from safe_dialog.corpora.files.decoding import open_text
from safe_dialog.errors import InputError
from safe_dialog.mitigation.guard import Guard
from safe_dialog.mitigation.policy import Policy
from safe_dialog.mitigation.ruled import under_rules
from safe_dialog.review.config import ReviewConfig
from safe_dialog.review.desk import Desk, claim_labels
from safe_dialog.review.items import read_items, read_test_questions, scored
from safe_dialog.review.page import create_app
from safe_dialog.server.running import listener, url_of
from safe_dialog.server.settings import ServerSettings
from safe_dialog.storage import require_not_input

logger = logging.getLogger(__name__)

LONGEST_GUIDELINES = 20_000


def open_desk(logs: Sequence[Path], out: Path, policy: Policy, config: ReviewConfig) -> Desk:
    if not (items := read_items(logs)):
        raise InputError(f"{logs[0]} has nothing to label yet; send the server some traffic first.")
    if config.test_questions:
        items += read_test_questions(Path(config.test_questions))
    classifier = under_rules(Guard(policy=policy).classifier, policy.rules())
    threshold = classifier.thresholds()["offensive"]
    return Desk(list(scored(items, classifier)), threshold, out, config)


def review(
    logs: Sequence[Path], out: Path, policy: Policy, config: ReviewConfig, where: ServerSettings
) -> dict[str, Any]:
    require_not_input(out, logs)
    with claim_labels(out), listener(where) as socket:
        guidelines = config.guidelines and _guidelines(config.guidelines)
        desk = open_desk(logs, out, policy, config)
        app = create_app(desk, guidelines, where)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            logger.info("Answers are saved to %s as they come. Stop with Ctrl+C.", out)
            logger.info("Open %s", url_of(where, socket))
            uvicorn.Server(uvicorn.Config(app, access_log=False, log_level="warning")).run([socket])
    return desk.summary()


def _guidelines(path: str) -> str:
    with open_text(path) as file:
        text = file.read(LONGEST_GUIDELINES + 1)
    if len(text) > LONGEST_GUIDELINES:
        raise InputError(f"{path} has over {LONGEST_GUIDELINES:,} characters; shorten it.")
    return text.strip()
