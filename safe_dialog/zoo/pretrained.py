"""Loading from Hugging Face, with its failures turned into one line."""

from collections.abc import Iterator
from contextlib import contextmanager

from safe_dialog.errors import ModelError, first_line


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Wrap `from_pretrained` calls. Download progress stays; notes on unused weights go."""
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    except ModelError:
        raise
    except Exception as error:  # The hub, its HTTP client and each model raise their own kinds.
        raise ModelError(
            f"Can't load {name!r} ({first_line(error)}); check the name and the network, or give "
            "a local folder. `safe-dialog zoo` lists the short names."
        ) from error
    finally:
        logging.set_verbosity(verbosity)
