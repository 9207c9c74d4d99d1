"""Fixtures for every test. tests/ops runs without Detectron2, so nothing here imports it early."""

import os
from pathlib import Path

import pytest
import torch

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_gpu)]


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Our cache starts empty, while downloaded encoders stay where they are."""
    shared = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HOME", os.environ.get("HF_HOME", str(shared / "huggingface")))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def data_root(tmp_path, monkeypatch):
    root = tmp_path / "data sets é"
    root.mkdir()
    monkeypatch.setenv("DETECTRON2_DATASETS", str(root))
    return root


@pytest.fixture(scope="session")
def trained_run(tmp_path_factory):
    """The folder of a finished run of a tiny tqdm on the generated scenes."""
    from tests.helpers import tiny_config
    from tqdm_seg.engine.run import train

    folder = tmp_path_factory.mktemp("run")
    settings = {"SOLVER__MAX_ITER": 120, "SOLVER__BASE_LR": 4e-3, "SOLVER__BACKBONE_MULTIPLIER": 1}
    train(tiny_config("demo", OUTPUT_DIR=folder, INPUT__RICA_PROBABILITY=0, **settings))
    return folder


@pytest.fixture(scope="session")
def weights(trained_run):
    return trained_run / "model_final.pth"


@pytest.fixture(scope="session")
def segmenter(weights):
    from tqdm_seg import Segmenter

    return Segmenter.from_pretrained(weights, device="cpu", precision="fp32")


@pytest.fixture(scope="session")
def scene():
    from tqdm_seg.data.generated import draw_scene

    return draw_scene("day", 1000)[0][40:160, 80:240].copy()
