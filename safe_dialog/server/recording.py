"""Where each settled exchange is noted: the metrics, the decisions log and the text log."""

import logging
from collections.abc import Mapping
from dataclasses import replace

from safe_dialog.backbones.connection import key_from
from safe_dialog.mitigation.decisions import DecisionLog
from safe_dialog.mitigation.pending import Reply
from safe_dialog.mitigation.policy import Policy
from safe_dialog.server.access import keys_in
from safe_dialog.server.completions import ChatRequest
from safe_dialog.server.metrics import Metrics
from safe_dialog.server.settings import ServerSettings

logger = logging.getLogger(__name__)


class Records:
    def __init__(self, policy: Policy, settings: ServerSettings, metrics: Metrics) -> None:
        self.policy, self.settings, self.decisions = policy, settings, None
        self.counts = metrics.monitored if settings.mode == "monitor" else metrics.replies
        if settings.decisions:
            keys = (settings.key, key_from(policy.api_key_env))
            self.decisions = DecisionLog(
                settings.decisions, settings.decisions_share, settings.decisions_bytes, keys
            )

    def __call__(
        self, asked: ChatRequest, headers: Mapping[str, str], reply: Reply, drawn: str | None = None
    ) -> None:
        """`drawn` is the model's answer, in monitor mode."""
        if self.decisions:
            own = reply.text.removeprefix(self.policy.self_harm_message).lstrip()
            self.decisions.record(
                asked.conversation(),
                replace(reply, rejected=reply.rejected + reply.dropped),
                route=asked.dialect.name,
                mode=self.settings.mode,
                drawn=drawn or (None if reply.cause else own),
                keys=keys_in(headers),
            )
        if self.settings.log_text:
            said = asked.conversation().turns[-1].text
            logger.info("%s: %a -> %a", reply.action, said, drawn or reply.text)
        self.counts.labels(reply.action, reply.cause or "").inc()
