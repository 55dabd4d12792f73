"""ParlAI's own agents as backbones."""
