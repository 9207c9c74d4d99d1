"""The benchmarks run and time the right model. No test depends on a timing."""

import json

import pytest
import torch

from tests.helpers import run, tiny_network, tiny_options
from tqdm_seg.benchmark import gpu
from tqdm_seg.benchmark.segformer import time_segformer
from tqdm_seg.checkpoints.build import build_network
from tqdm_seg.classes import STREET_CLASSES
from tqdm_seg.cli import benchmark
from tqdm_seg.config import load_config


def test_the_gpu_benchmark_builds_the_published_model():
    cfg = load_config("tqdm/clip_b_gta5")
    cfg.MODEL.CLASS_NAMES = list(STREET_CLASSES)
    with torch.device("meta"):
        assert repr(gpu.clip_b_tqdm()) == repr(build_network(cfg, pretrained=False))


def test_the_gpu_benchmark_runs_on_a_cpu(monkeypatch):
    monkeypatch.setattr(gpu, "clip_b_tqdm", lambda: tiny_network("tqdm/clip_b_gta5")[1])
    timings = gpu.time_model(torch.device("cpu"), crops=2, side=32, repeats=1)
    assert [list(times) for times in timings.values()] == [["ours", "eager fp32"]] * 2


def test_the_segformer_benchmark():
    pytest.importorskip("transformers")
    (times,) = time_segformer(torch.device("cpu"), repeats=1, variant="b0", side=64).values()
    assert list(times) == ["ours", "ours in fp32", "transformers"]


@pytest.mark.slow
def test_the_benchmark_command(tmp_path, monkeypatch):
    monkeypatch.setattr(benchmark, "CASES", ["op", "window", "window-int8", "step"])
    monkeypatch.setattr(benchmark, "has_int8", lambda device: False)
    flags = "--repeats", 1, "--frame-size", 200, 150
    assert run("benchmark", *flags, "--json", tmp_path / "t.json", "--opts", *tiny_options()) == 0
    results = json.loads((tmp_path / "t.json").read_text())
    assert set(results["window"]["stages"]) > {"encoder", "pixel_decoder", "rest"}
    assert results["step"]["peak_gib"] > 0 and "grid_sample" in results["op, forward"]
    assert "window-int8" not in results
