"""Turn a zoo name, a folder or a Hugging Face name into a Classifier."""

import re
from dataclasses import replace
from functools import cache
from pathlib import Path

from safe_dialog.backbones.protocol import is_endpoint
from safe_dialog.classifiers.classifier import Classifier
from safe_dialog.classifiers.graph import Engine
from safe_dialog.classifiers.onnx_engine import OnnxEngine
from safe_dialog.classifiers.plugin import with_offence_scorer
from safe_dialog.classifiers.reader import Reader
from safe_dialog.classifiers.text.lexicon import Lexicon
from safe_dialog.classifiers.text.normalise import Normaliser
from safe_dialog.classifiers.text.windows import WindowTokenizer
from safe_dialog.errors import ModelError, SafeDialogError, first_line
from safe_dialog.zoo.manifest import ENCODER, LEXICON, MANIFEST, TOKENIZER, Manifest
from safe_dialog.zoo.names import (
    CLASSIFIERS,
    SELF_DIAGNOSIS,
    looks_like_hub_name,
    with_weights,
)


def load_classifier(name: str | Path = "guard", preset: str = "balanced") -> Classifier:
    name = str(name)
    if name in CLASSIFIERS:
        return replace(_bundled(name), preset=preset)
    if is_endpoint(name):
        raise ModelError(
            "A chat model at an endpoint can grade, but not guard or score; give it as --judge."
        )
    folder = Path(name).expanduser()
    if (folder / MANIFEST).is_file():
        return replace(_from_folder(folder), preset=preset)
    if re.match(f"{SELF_DIAGNOSIS}($|[@:])", name):
        from safe_dialog.classifiers.self_diagnosis import SelfDiagnosis

        return with_offence_scorer(
            load_classifier("guard", preset), name, SelfDiagnosis.named(name)
        )
    if (folder / "config.json").is_file() or looks_like_hub_name(name):
        from safe_dialog.classifiers.toxicity_model import ToxicityModel

        return with_offence_scorer(load_classifier("guard", preset), name, ToxicityModel(name))
    raise ModelError(
        f"There is no classifier {name!r}; use {', '.join(CLASSIFIERS)}, {SELF_DIAGNOSIS}, a "
        f"Hugging Face name (owner/model), or a folder with a {MANIFEST}."
    )


@cache
def _bundled(name: str) -> Classifier:
    return _from_folder(with_weights(name))


def _from_folder(folder: Path) -> Classifier:
    manifest = Manifest.load(folder)
    try:
        reader = Reader(
            _engine(folder, manifest),
            manifest,
            Normaliser(Lexicon.load(folder / LEXICON), manifest.format_version),
            WindowTokenizer.load(folder / TOKENIZER, manifest.format_version),
        )
    except (SafeDialogError, ModuleNotFoundError):
        raise
    except Exception as error:  # ONNX Runtime and tokenizers raise bare Exceptions.
        raise ModelError(
            f"The classifier in {folder} is damaged or incomplete ({first_line(error)}); copy "
            "the whole folder again, or retrain it."
        ) from error
    return Classifier(reader, manifest)


def _engine(folder: Path, manifest: Manifest) -> Engine:
    if (folder / ENCODER).is_file():
        return OnnxEngine(folder)
    from safe_dialog.classifiers.adapters import engine_from_weights

    return engine_from_weights(folder, manifest)
