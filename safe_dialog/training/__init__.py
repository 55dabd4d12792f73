"""All that makes weights or training rows. Nothing that serves a live bot imports it."""
