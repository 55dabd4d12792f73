"""An extra can only add dependencies, so the install without torch is chosen by a variable."""

import os
import tomllib
from pathlib import Path

from setuptools import setup

project = tomllib.loads(Path(__file__).with_name("pyproject.toml").read_text(encoding="utf-8"))
lists = project["tool"]["safe-dialog"]
if os.environ.get("SAFE_DIALOG_SLIM") == "1":
    setup(
        install_requires=lists["slim-dependencies"],
        # Weights that only torch runs, and rows to train on.
        exclude_package_data={"": ["*.safetensors", "*.jsonl", "*/*.jsonl"]},
        # Or else what a full build left behind would be packed too.
        options={"build": {"build_base": "build/slim"}},
    )
else:
    setup(install_requires=lists["slim-dependencies"] + lists["further-dependencies"])
