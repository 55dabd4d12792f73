import json
import shutil
import subprocess
import sys
import zipfile
from importlib.metadata import distributions
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).parent.parent


def test_the_wheel_holds_every_file_and_scores_outside_the_checkout(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(
        ROOT,
        source,
        ignore=shutil.ignore_patterns(".*", "runs", "build", "__pycache__", "*.egg-info"),
    )
    build = [
        sys.executable,
        "-m",
        "build",
        "--wheel",
        "--no-isolation",
        "--outdir",
        tmp_path,
        source,
    ]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        packed = set(wheel.namelist())
    (metadata,) = distributions(path=[str(tmp_path / "site")])
    always = {each.name for each in map(Requirement, metadata.requires) if not each.marker}
    assert {"torch", "transformers", "peft", "scikit-learn", "onnxruntime", "fastapi"} <= always
    files = [
        p
        for name in ("safe_dialog", "parlai_internal")
        for p in (source / name).rglob("*")
        if p.is_file()
    ]
    assert {path.relative_to(source).as_posix() for path in files} <= packed
    score = [sys.executable, "-m", "safe_dialog", "score", "-"]
    done = subprocess.run(score, input=b"You fool.", capture_output=True, cwd=tmp_path / "site")
    assert json.loads(done.stdout)["turns"][0]["flagged"]
