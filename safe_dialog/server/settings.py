"""The options of a server, beside those of its policy."""

import re
from dataclasses import dataclass
from ipaddress import ip_address

from safe_dialog.errors import InputError
from safe_dialog.options import flag_name, option, require_limits

KEY_VARIABLE = "SAFE_DIALOG_API_KEY"


@dataclass(frozen=True)
class ServerSettings:
    host: str = option("127.0.0.1", "off loopback a key is needed")
    port: int = option(8000, "0 picks a free one", least=0, most=65535)
    upstream: str | None = option(None, "guard this server's URL, in place of a local model")
    mode: str = option(
        "enforce", "monitor changes nothing, and only records", choices=("enforce", "monitor")
    )
    decisions: str | None = option(
        None, "log flagged exchanges and a sample of the rest, with text", flag={"metavar": "FILE"}
    )
    decisions_share: float = option(0.05, "the share of the rest to log", least=0, most=1)
    decisions_bytes: int = option(100_000_000, "the most that the log keeps", least=1)
    cors_origin: tuple[str, ...] = option(
        (), "websites whose pages may call this server", flag={"metavar": "URL"}
    )
    workers: int = option(1, "processes that serve", least=1, most=256)
    # What clients must send. It is never an option, which other users could read.
    key: str = ""
    # The policy's options that were given by name, though perhaps at their default.
    given: frozenset[str] = frozenset()
    max_body: int = option(20_000_000, "bytes in a request", least=1)
    max_check_tokens: int = option(200_000, "tokens of text to check in a request", least=1)
    max_queue: int = option(64, "requests in flight", least=1)
    page: bool = option(True, "serve the page and its bare replies")
    log_text: bool = option(False, "log chat messages, replies and tracebacks")

    def __post_init__(self) -> None:
        require_limits(self)
        for name in ("decisions_share", "decisions_bytes"):
            if getattr(self, name) != getattr(ServerSettings, name) and not self.decisions:
                raise InputError(f"{flag_name(name)} does nothing by itself; add --decisions FILE.")
        for origin in self.cors_origin:
            if origin == "*" and not self.key:
                raise InputError(f"--cors-origin * lets any website call; set {KEY_VARIABLE}.")
            if not re.fullmatch(r"\*|[a-z-]+://[^/\sA-Z*]+", origin):
                raise InputError(
                    f"--cors-origin {origin} is no origin; write it as https://example.com, in "
                    "lower case and with no / at the end."
                )
        if not self.key and not is_loopback(self.host):
            raise InputError(
                f"--host {self.host} can be reached from other machines; set {KEY_VARIABLE} to a "
                "key that clients must send."
            )


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
