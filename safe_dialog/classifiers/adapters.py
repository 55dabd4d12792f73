"""Classifiers stored as trained weights on top of a base model that is downloaded when needed."""

import hashlib
import logging
from pathlib import Path
from typing import Any

from filelock import FileLock

from safe_dialog.classifiers.graph import Engine
from safe_dialog.classifiers.onnx_engine import OnnxEngine
from safe_dialog.storage import atomic_path, cache_home
from safe_dialog.zoo.manifest import WEIGHTS, Manifest
from safe_dialog.zoo.versions import version_of

logger = logging.getLogger(__name__)

# Part of the cache key: raise it when the export changes what it writes.
EXPORT_VERSION = 1


def engine_from_weights(folder: Path, manifest: Manifest) -> Engine:
    if manifest.architecture != "attention":
        from safe_dialog.classifiers.networks.torch_engine import TorchEngine

        return TorchEngine(_network(folder, manifest))
    version = version_of(manifest.base) if Path(manifest.base).is_dir() else manifest.revision
    identity = f"{EXPORT_VERSION} {manifest.base} {version}".encode()
    key = hashlib.sha256(identity + (folder / WEIGHTS).read_bytes()).hexdigest()[:16]
    exported = cache_home() / "classifiers" / key
    exported.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{exported}.lock"):
        if not exported.is_dir():
            logger.info("Preparing %s on %s, once...", manifest.name, manifest.base)
            from safe_dialog.classifiers.networks.export import export_onnx

            with atomic_path(exported) as scratch:
                scratch.mkdir()
                export_onnx(_network(folder, manifest), scratch)
    return OnnxEngine(exported)


def _network(folder: Path, manifest: Manifest) -> Any:
    from safe_dialog.classifiers.networks import build_network, load_trained

    network = build_network(manifest, len(manifest.heads))
    load_trained(network, folder / WEIGHTS)
    return network.eval()
