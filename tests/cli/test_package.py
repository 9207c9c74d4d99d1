"""The package as users install it."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.helpers import ROOT, save, tiny_options

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("compiler", [True, False])
def test_an_installed_wheel_trains_and_predicts(compiler, scene, tmp_path):
    skipped = shutil.ignore_patterns(
        ".*", "build", "output", "datasets", "tests", "*.so", "*.egg-info"
    )
    shutil.copytree(ROOT, tmp_path / "source", symlinks=True, ignore=skipped)
    site = tmp_path / "site"
    environment = os.environ | {"PYTHONPATH": str(site), "TQDM_SEG_CUDA_ARCHS": "80"}
    if not compiler:
        environment |= {"PATH": "", "CC": "missing", "CXX": "missing"}

    def call(*command):
        result = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stderr
        return result.stderr

    flags = "--no-deps", "--no-build-isolation", "--no-index", f"--target={site}"
    call(sys.executable, "-m", "pip", "install", *flags, tmp_path / "source")
    shutil.rmtree(tmp_path / "source")
    command = site / "bin/tqdm-seg"
    log = call(
        command, "train", "--config-file", "demo", *tiny_options(DATASETS__TEST=["generated_fog"])
    )
    assert log.count("PyTorch reference runs") == (0 if compiler else 1)
    call(
        command,
        "demo",
        "--weights",
        "output/demo",
        "--input",
        save(tmp_path / "a.png", scene),
        "--output",
        "out",
    )
    assert (tmp_path / "out/labels/a.png").exists() and (
        tmp_path / "output/demo/report.html"
    ).exists()
