"""What ParlAI's --model-file means to our agents."""

from pathlib import Path
from typing import Any

from parlai.core.opt import Opt

from safe_dialog.errors import InputError


def own_flags(opt: Any, option: str, takes_native: bool = False) -> dict[str, Any]:
    """The agent's flags, with --model-file as `option` unless it only leads to saved flags."""
    flags, model_file = dict(opt), opt.get("model_file")
    if not model_file:
        return flags
    if not Path(model_file).is_dir():
        if not (saved_at := Path(f"{model_file}.opt")).is_file():
            raise InputError(
                f"--model-file {model_file} is not a folder and has no .opt file beside it; give "
                "a model's folder, or a ParlAI model file."
            )
        saved = Opt.load(str(saved_at))
        model = saved.get("model") or opt.get("model")
        if model == opt.get("model") or model.startswith("safe_dialog"):
            return flags
        if not takes_native:
            raise InputError(
                f"--model-file {model_file} is ParlAI's {model}, which this agent can't run; "
                f"drop -m to run that, or drop --model-file and use --{option}."
            )
        # ParlAI has mixed in that model's options, some with the same names as ours.
        typed = opt.get("override") or {}
        flags = {key: value for key, value in flags.items() if key in typed or key not in saved}
    if flags.get(option) not in (None, model_file):
        raise InputError(f"--model-file and --{option} both name the model; drop one.")
    return flags | {option: model_file}
