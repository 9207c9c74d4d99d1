"""The streets benchmark's configs, against its independent scorer. Its files are not shipped."""

import json
import subprocess
import sys

import pytest

from tests.helpers import ROOT, run, tiny_options
from tqdm_seg.config import SHIPPED_CONFIGS

STREETS = ROOT.parent / "shared/streets"
RECIPES = sorted(p.stem for p in SHIPPED_CONFIGS.glob("streets/*.yaml") if p.stem != "base")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not STREETS.is_dir(), reason="no streets data")]


@pytest.fixture(autouse=True)
def streets(monkeypatch):
    monkeypatch.setenv("DETECTRON2_DATASETS", str(STREETS))


def test_our_scores_equal_the_benchmarks_own(tmp_path):
    options = tiny_options(
        OUTPUT_DIR=tmp_path,
        SOLVER__MAX_ITER=40,
        SOLVER__BASE_LR=3e-3,
        TEST__WINDOW=360,
        TEST__STRIDE=360,
    )
    assert run("train", "--config-file", "streets/encoder_only_text", *options) == 0
    images = [STREETS / name for name in ("kitti/training/image_2", "camvid/day", "camvid/dusk")]
    assert run("demo", "--weights", tmp_path, "--input", *images, "--output", tmp_path) == 0
    command = [sys.executable, STREETS / "score.py", tmp_path / "labels"]
    theirs = json.loads(subprocess.check_output(command))
    for name, scores in json.loads((tmp_path / "results.json").read_text())["datasets"].items():
        assert scores["mIoU"] == pytest.approx(theirs[name], abs=0.01) and theirs[name] > 1


@pytest.mark.parametrize("name", RECIPES)
def test_every_streets_recipe_runs(name, tmp_path):
    settings = {"DATASETS__TEST": ["idda_val"], "TEST__SIZE": [128, 64], "OUTPUT_DIR": tmp_path}
    flags = ["--eval-only"] if name == "zero_shot" else []
    assert run("train", "--config-file", f"streets/{name}", *flags, *tiny_options(**settings)) == 0
    assert (
        json.loads((tmp_path / "results.json").read_text())["datasets"]["idda_val"]["images"] == 24
    )
