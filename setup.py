"""An extra can only add dependencies, so the install without torch is chosen by a variable."""

import os
import tomllib
from pathlib import Path

from setuptools import setup

project = tomllib.loads(Path(__file__).with_name("pyproject.toml").read_text(encoding="utf-8"))
lists = project["tool"]["safe-dialog"]
further = [] if os.environ.get("SAFE_DIALOG_SLIM") == "1" else lists["further-dependencies"]
setup(install_requires=lists["slim-dependencies"] + further)
