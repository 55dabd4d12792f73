"""The options of a server, beside those of its policy."""

from dataclasses import dataclass
from ipaddress import ip_address

from safe_dialog.errors import InputError

KEY_VARIABLE = "SAFE_DIALOG_API_KEY"


@dataclass(frozen=True)
class ServerSettings:
    host: str = "127.0.0.1"
    port: int = 8000
    upstream: str | None = None
    # What clients must send. It is never an option, which other users could read.
    key: str = ""
    max_body: int = 1_000_000
    max_queue: int = 64
    page: bool = True
    log_text: bool = False

    def __post_init__(self) -> None:
        if not 0 <= self.port <= 65535:
            raise InputError(f"--port must be from 0 to 65535, not {self.port}.")
        for name in ("max_body", "max_queue"):
            if getattr(self, name) < 1:
                raise InputError(f"--{name.replace('_', '-')} must be at least 1.")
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
