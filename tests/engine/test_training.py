import errno
import gc
import json
import os
import signal

import numpy as np
import psutil
import pytest
import torch

from tests.helpers import (
    at_step,
    noise,
    random_batch,
    run,
    save,
    tiny_config,
    tiny_network,
    tiny_options,
)
from tqdm_seg import UserError
from tqdm_seg.checkpoints.checkpoint import read_checkpoint
from tqdm_seg.engine.hooks import Stopped
from tqdm_seg.engine.meta_arch import MetaArchitecture
from tqdm_seg.engine.optimizer import build_optimizer, learning_rate
from tqdm_seg.engine.run import evaluate, train
from tqdm_seg.engine.run_folder import RunFolder
from tqdm_seg.engine.trainer import Trainer


def unscored(folder, **settings):
    return tiny_config("demo", OUTPUT_DIR=folder, DATASETS__TEST=[], **settings)


def records(images, labels):
    return [
        {"image": x, "sem_seg": y, "file_name": "f"} for x, y in zip(images, labels, strict=True)
    ]


def test_a_run_learns_and_leaves_its_files(trained_run):
    losses = [json.loads(line)["total_loss"] for line in (trained_run / "metrics.json").open()]
    assert losses[-1] < losses[0]
    assert (trained_run / "report.html").exists() and list(trained_run.glob("events.out.tfevents*"))
    results = json.loads((trained_run / "results.json").read_text())
    assert (
        evaluate(tiny_config("demo", OUTPUT_DIR=trained_run))["mean_mIoU"] == results["mean_mIoU"]
    )


@pytest.mark.slow
@pytest.mark.parametrize("attention", ["eiba", "miba"])
def test_ibaformer_learns_the_generated_scenes(attention, tmp_path):
    settings = {"SOLVER__MAX_ITER": 150, "SOLVER__BASE_LR": 1e-3, "SOLVER__BACKBONE_MULTIPLIER": 1}
    cfg = tiny_config(f"ibaformer/{attention}_gta5", OUTPUT_DIR=tmp_path, **settings)
    cfg.DATASETS.TRAIN = cfg.DATASETS.TEST = ("generated_day",)
    cfg.INPUT.RICA_PROBABILITY, cfg.INPUT.COLOR_JITTER = 0.0, False
    cfg.DATALOADER.RARE_CLASS.TEMPERATURE, cfg.INPUT.SCALE_RANGE = 100.0, [0.8, 1.2]
    assert train(cfg)["mean_mIoU"] > 40  # one class everywhere would score 4


def test_rates_and_decay_follow_the_released_code():
    cfg, network = tiny_network(
        "tqdm/clip_b_cityscapes", SOLVER__MAX_ITER=20000, SOLVER__WARMUP_ITERS=1500
    )
    groups = build_optimizer(cfg.SOLVER, network).param_groups
    found = {id(p): (g["base_lr"], g["weight_decay"]) for g in groups for p in g["params"]}
    for name, expected in {
        "encoder.trunk.norm.weight": (1e-5, 1e-5),
        "head.pyramid.p0_neck.1.weight": (1e-5, 1e-5),
        "head.pyramid.p1.neck.weight": (1e-5, 1e-5),
        "head.pyramid.p1.projection.weight": (1e-4, 1e-5),
        "head.pyramid.groups.0.weight": (1e-4, 1e-5),
        "head.decoder.query_embed": (1e-4, 0),
        "head.pixel_decoder.level_encoding": (1e-4, 1e-5),
        "head.pixel_decoder.post_norm.bias": (1e-4, 0),
        "context_decoder.layers.0.norm1.weight": (1e-4, 0),
        "context_decoder.text_proj.0.weight": (1e-4, 1e-5),
        "classes.prompt": (1e-4, 1e-5),
    }.items():
        assert found[id(network.get_parameter(name))] == pytest.approx(expected), name
    rates = [learning_rate(cfg.SOLVER, 1e-5, iteration) for iteration in (0, 750, 10000)]
    assert rates == pytest.approx([1e-11, 4.847859e-6, 5.822981e-6], rel=1e-5, abs=0)
    assert learning_rate(cfg.SOLVER, 1e-6, 19000) == 1e-6


@pytest.mark.parametrize("amp", [False, True])
def test_ten_plus_ten_steps_equal_twenty_bit_for_bit(amp, tmp_path, monkeypatch):
    settings = {"SOLVER__MAX_ITER": 20, "SOLVER__EMA_DECAY": 0.9, "SOLVER__AMP__ENABLED": amp}
    train(unscored(tmp_path / "whole", DATALOADER__NUM_WORKERS=0, **settings))
    cfg = unscored(tmp_path / "parts", DATALOADER__NUM_WORKERS=3, **settings)
    at_step(monkeypatch, 9, lambda trainer: os.kill(os.getpid(), signal.SIGTERM))
    with pytest.raises(Stopped, match="after 10 iterations"):
        train(cfg)
    train(cfg, resume=True)
    whole, parts = (read_checkpoint(tmp_path / name) for name in ("whole", "parts"))
    torch.testing.assert_close(parts.weights, whole.weights, rtol=0, atol=0)
    torch.testing.assert_close(parts.training, whole.training, rtol=0, atol=0)
    assert not torch.equal(
        whole.weights["classes.prompt"], whole.training["unaveraged"]["classes.prompt"]
    )


def test_scoring_on_the_way_does_not_change_the_run(tmp_path):
    for name, period in (("plain", 0), ("scored", 2)):
        settings = {"SOLVER__MAX_ITER": 4, "SOLVER__EMA_DECAY": 0.9, "TEST__EVAL_PERIOD": period}
        train(tiny_config("demo", OUTPUT_DIR=tmp_path / name, **settings))
    weights = [read_checkpoint(tmp_path / name).weights for name in ("plain", "scored")]
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    assert "mIoU/generated_fog" in (tmp_path / "scored/metrics.json").read_text()


def test_a_run_is_never_overwritten(trained_run, weights, tmp_path):
    before = weights.stat().st_mtime_ns
    with pytest.raises(UserError, match="already holds a run"):
        train(unscored(trained_run))
    with pytest.raises(UserError, match="has 7 classes"):
        train(unscored(trained_run, MODEL__CLASS_NAMES=["a"]), resume=True)
    with RunFolder(tmp_path).claimed(), pytest.raises(UserError, match="Another run"):
        train(unscored(tmp_path))
    assert weights.stat().st_mtime_ns == before


def test_pruning_a_full_disk_and_a_damaged_checkpoint(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    cfg = unscored(tmp_path, SOLVER__MAX_ITER=6, SOLVER__CHECKPOINT_PERIOD=1)
    with monkeypatch.context() as patch:
        at_step(patch, 4, lambda trainer: patch.setattr(os, "fsync", full))
        patch.setattr("detectron2.utils.events.JSONWriter.write", lambda self: None)
        with pytest.raises(UserError, match="model_0000005.pth: No space left"):
            train(cfg)
    assert sorted(p.name for p in tmp_path.glob("model_*")) == [
        "model_0000003.pth",
        "model_0000004.pth",
    ]
    os.truncate(tmp_path / "model_0000004.pth", 5000)
    assert RunFolder(tmp_path).newest().training["iteration"] == 3
    train(cfg, resume=True)
    assert RunFolder(tmp_path).newest().path.name == "model_final.pth"


@pytest.mark.parametrize("where", ["loss_class", "the gradient"])
def test_nothing_non_finite_reaches_the_weights(where, tmp_path, monkeypatch, capsys):
    def poison(trainer):
        layer = trainer.network.head.decoder.cls_embed
        if where == "loss_class":
            layer.register_forward_hook(lambda module, inputs, output: output * torch.nan)
        else:
            layer.bias.register_hook(lambda gradient: gradient * torch.inf)

    at_step(monkeypatch, 1, poison)
    options = tiny_options(OUTPUT_DIR=tmp_path, SOLVER__CHECKPOINT_PERIOD=1)
    assert run("train", "--config-file", "demo", *options) == 1
    error = capsys.readouterr().err
    assert f"Iteration 1: {where}" in error and "images/day_0" in error and "Traceback" not in error
    checkpoint = RunFolder(tmp_path).newest()
    assert checkpoint.training["iteration"] == 1
    assert all(tensor.isfinite().all() for tensor in checkpoint.weights.values())


def test_accumulation_equals_one_larger_batch():
    moments = []
    for parts in (1, 2):
        settings = {"SOLVER__ACCUMULATION_STEPS": parts, "MODEL__ENCODER__DROP_PATH": 0}
        cfg, network = tiny_network("ablations/encoder_only_text", **settings)
        trainer = Trainer(cfg, MetaArchitecture(cfg, network))
        trainer.step(records(*random_batch(size=(4, 64, 64))), 0)
        moments.append([state["exp_avg"] for state in trainer.optimizer.state.values()])
    torch.testing.assert_close(*moments)


def test_fine_tuning_on_your_own_data_declared_in_yaml(weights, data_root, tmp_path):
    for index in range(2):
        save(data_root / f"i/{index}.jpg", noise(40, 50))
        save(data_root / f"l/{index}.png", noise(40, 50)[..., 0] % 3)
    (tmp_path / "my.yaml").write_text("""
_BASE_: demo.yaml
DATASETS: {TRAIN: [mine], TEST: [mine], CUSTOM: {mine: {IMAGES: i, LABELS: l, CLASSES: [x, y, z]}}}
""")
    arguments = (
        "--config-file",
        tmp_path / "my.yaml",
        *tiny_options(OUTPUT_DIR=tmp_path, MODEL__WEIGHTS=weights),
    )
    assert run("train", "--eval-only", *arguments) == 1  # its classes are fixed
    save(data_root / "l/1.png", np.full((40, 50), 7, np.uint8))
    assert run("train", *arguments) == 1 and not list(tmp_path.glob("*.pth"))
    save(data_root / "l/1.png", np.full((40, 50), 2, np.uint8))
    assert run("train", *arguments) == 0
    assert read_checkpoint(tmp_path).cfg.MODEL.CLASS_NAMES == ["x", "y", "z"]
    assert "Initialised anew, for the new classes: head." in (tmp_path / "log.txt").read_text()


@pytest.mark.slow
def test_memory_is_flat_over_2000_steps(tmp_path, monkeypatch):
    sizes = []
    for iteration in (300, 1999):
        at_step(
            monkeypatch,
            iteration,
            lambda _: (gc.collect(), sizes.append(psutil.Process().memory_info().rss)),
        )
    settings = {
        "SOLVER__MAX_ITER": 2000,
        "SOLVER__CHECKPOINT_PERIOD": 200,
        "MODEL__TQDM__DECODER_LAYERS": 1,
    }
    train(unscored(tmp_path, **settings))
    assert sizes[1] - sizes[0] < 30 * 2**20
