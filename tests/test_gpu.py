"""The product on a GPU, against itself on the CPU. The goldens and the op have their own cases."""

import json
import os
import signal

import numpy as np
import pytest
import torch

from tests.conftest import needs_gpu
from tests.helpers import FAMILIES, at_step, random_batch, run, save, tiny_network, tiny_options
from tqdm_seg import Segmenter
from tqdm_seg.data.generated import CLASSES
from tqdm_seg.engine import trainer
from tqdm_seg.inference.predictor import Predictor, Protocol

pytestmark = needs_gpu
GPU = torch.device("cuda")
TRAINABLE = [*(name for name in FAMILIES if name != "zero_shot"), "ablations/bipartite_matching"]


def gpu_options(folder, **settings):
    mixed = {"SOLVER__AMP__ENABLED": True, "TEST__PRECISION": "auto"}
    scenes = {"DATASETS__TRAIN": ["generated_day"], "DATASETS__TEST": ["generated_fog"]}
    return tiny_options(MODEL__DEVICE="cuda", OUTPUT_DIR=folder, **mixed, **scenes, **settings)


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize(
    ("precision", "tolerance"), [("fp32", 1e-5), ("bf16", 0.03), ("fp16", 0.01)]
)
def test_networks_agree_with_the_cpu(name, precision, tolerance):
    network, images = tiny_network(name)[1].eval(), random_batch()[0]
    with torch.no_grad():
        expected = network(images)
    actual = Predictor(network, GPU, precision).run(images.to(GPU)).cpu()
    assert (actual - expected).norm() <= tolerance * expected.norm()


def test_segmenter_agrees_with_the_cpu(weights, segmenter, scene):
    on_gpu = Segmenter.from_pretrained(weights, precision="fp32")
    assert on_gpu.predictor.device.type == "cuda"
    for image in (scene, np.tile(scene, (5, 4, 1)), scene[:9, :31]):
        assert np.mean(on_gpu(image).labels == segmenter(image).labels) > 0.999
    views = Protocol(window=128, stride=96, scales=(0.5, 1.0), flip=True)
    actual, expected = (each.predictor(scene, views).cpu() for each in (on_gpu, segmenter))
    torch.testing.assert_close(actual, expected, rtol=0, atol=1e-3)


@pytest.mark.parametrize("name", TRAINABLE)
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_training_stops_resumes_and_scores(name, precision, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "fast_precision", lambda device: precision)
    settings = {"SOLVER__MAX_ITER": 40, "SOLVER__EMA_DECAY": 0.9, "SOLVER__BASE_LR": 1e-3}
    settings |= {"INPUT__RICA_PROBABILITY": 0, "DATALOADER__RARE_CLASS__TEMPERATURE": 100}
    arguments = "train", "--resume", "--config-file", name, *gpu_options(tmp_path, **settings)
    at_step(monkeypatch, 19, lambda _: os.kill(os.getpid(), signal.SIGTERM))
    assert run(*arguments) != 0 and (tmp_path / "model_0000020.pth").exists()
    assert run(*arguments) == 0
    losses = [json.loads(line)["total_loss"] for line in (tmp_path / "metrics.json").open()]
    assert losses[-1] < losses[0]
    assert json.loads((tmp_path / "results.json").read_text())["model"]["iteration"] == 40
    assert Segmenter.from_pretrained(tmp_path, device="cpu").class_names == tuple(CLASSES)


def test_the_other_commands_use_the_gpu(weights, scene, tmp_path):
    model = "--weights", weights, "--output", tmp_path, "--opts", "MODEL.DEVICE", "cuda"
    image = "--input", save(tmp_path / "scene.png", scene)
    for command in (
        ("demo", *image),
        ("analyze", "similarity", *image),
        ("analyze", "proposals", *image),
        ("analyze", "coherence", *image, "--pixel", 3, 100),
        ("analyze", "precision-recall", "--dataset", "generated_fog"),
    ):
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        assert run(*command, *model) == 0
        assert torch.cuda.max_memory_allocated() > before, command
