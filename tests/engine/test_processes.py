"""Runs in real processes: two ranks over gloo on the loopback address, signals and kills."""

import json
import multiprocessing
import os
import random
import signal
import socket
import subprocess
import sys
import time

import psutil
import pytest
import torch
import torch.distributed as dist

from tests.helpers import ROOT, random_batch, save, tiny_config, tiny_network, tiny_options
from tqdm_seg.checkpoints.checkpoint import read_checkpoint
from tqdm_seg.data.generated import CLASSES, draw_scene
from tqdm_seg.engine.distributed import SharedBatchNorm, launch
from tqdm_seg.engine.meta_arch import MetaArchitecture
from tqdm_seg.engine.run import evaluate, train
from tqdm_seg.engine.run_folder import RunFolder
from tqdm_seg.engine.trainer import Trainer
from tqdm_seg.modeling.criterion import MaskCriterion
from tqdm_seg.modeling.transformer_decoder import Predictions

pytestmark = pytest.mark.slow
TRAIN = [ROOT / "tools/train_net.py", "--config-file", "demo"]


@pytest.fixture(autouse=True)
def loopback(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", socket.if_indextoname(1))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, alive):
    deadline = time.monotonic() + 300
    while not condition():
        assert alive() and time.monotonic() < deadline
        time.sleep(0.01)


def shared_state_job():
    rank = dist.get_rank()
    torch.manual_seed(0)
    maps, target = (3 * torch.randn(4, 5, 3, 3) + 2).requires_grad_(), torch.randn(4, 5, 3, 3)
    mine, whole, shared = slice(2 * rank, 2 * rank + 2), torch.nn.BatchNorm2d(5), SharedBatchNorm(5)
    expected, actual = whole(maps), shared(maps[mine])
    torch.testing.assert_close(actual, expected[mine])
    torch.testing.assert_close(shared.running_var, whole.running_var)
    pairs = (actual, target[mine]), (expected, target)
    torch.testing.assert_close(*(torch.autograd.grad(y, maps, g)[0][mine] for y, g in pairs))

    # Rank 0 has 4 masks and rank 1 none, so the normaliser is 2. Each mask costs log 2.
    labels = torch.arange(4).view(1, 2, 2) if rank == 0 else torch.full((1, 2, 2), 255)
    zeros = Predictions(torch.zeros(1, 1, 4, 5), torch.zeros(1, 1, 4, 2, 2))
    loss = MaskCriterion(mask_weight=1)(zeros, labels)["loss_mask"].item()
    assert loss == pytest.approx(0.693147 * 4 / 2 if rank == 0 else 0, abs=1e-5)

    for name in ("tqdm/clip_b_gta5", "ibaformer/miba_gta5"):
        cfg, network = tiny_network(name, SOLVER__ACCUMULATION_STEPS=2)
        trainer = Trainer(cfg, MetaArchitecture(cfg, network))
        images, labels = random_batch(size=(4, 64, 64))
        labels[2:] = 255  # rank 1 never has a label
        batch = [
            {"image": x, "sem_seg": y} for x, y in zip(images[mine], labels[mine], strict=True)
        ]
        for iteration in range(3):
            trainer.step(batch, iteration)
        replicas = [None, None]
        dist.all_gather_object(replicas, network.state_dict())
        torch.testing.assert_close(*replicas, rtol=0, atol=0)
    return 0


def test_replicas_normalisers_and_batch_statistics_are_shared():
    assert launch(shared_state_job, use_cuda=False, processes=2) == 0


@pytest.mark.parametrize("launcher", ["two machines", "torchrun"])
def test_distributed_scores_equal_single_process_ones(launcher, data_root, tmp_path):
    for index in range(5):  # an odd number
        for folder, array in zip("il", draw_scene("day", index), strict=True):
            save(data_root / f"{folder}/{index}.png", array)
    custom = {"odd": {"IMAGES": "i", "LABELS": "l", "CLASSES": list(CLASSES)}}
    settings = {"OUTPUT_DIR": tmp_path / "run", "DATASETS__TEST": ["odd"]}
    settings |= {f"DATASETS__CUSTOM__odd__{key}": value for key, value in custom["odd"].items()}
    port = free_port()
    if launcher == "torchrun":
        flags = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
        commands = [["-m", "torch.distributed.run", *flags, *TRAIN]]
    else:
        flags = ["--num-machines=2", f"--dist-url=tcp://127.0.0.1:{port}"]
        commands = [[*TRAIN, *flags, f"--machine-rank={rank}"] for rank in (0, 1)]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    jobs = [
        subprocess.Popen([sys.executable, *command, *tiny_options(**settings)], env=environment)
        for command in commands
    ]
    assert [job.wait(300) for job in jobs] == [0] * len(jobs)
    together = json.loads((tmp_path / "run/results.json").read_text())["datasets"]["odd"]
    alone = evaluate(tiny_config("demo", **settings))["datasets"]["odd"]
    assert together["images"] == 5 and together["confusion"] == alone["confusion"]


@pytest.mark.parametrize("event", ["SIGTERM", "a dead rank"])
def test_a_job_of_two_ranks_ends_cleanly(event, tmp_path):
    options = tiny_options(OUTPUT_DIR=tmp_path, SOLVER__MAX_ITER=10**5, SOLVER__CHECKPOINT_PERIOD=5)
    command = [sys.executable, *TRAIN, "--num-gpus=2", *options]
    job = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    try:
        wait_for(RunFolder(tmp_path).periodic, lambda: job.poll() is None)
        ranks = [
            p for p in psutil.Process(job.pid).children() if "spawn_main" in " ".join(p.cmdline())
        ]
        ranks[1].kill() if event == "a dead rank" else job.terminate()
        log = job.communicate(timeout=60)[1]
    finally:
        job.kill()
    assert job.returncode == 1 and not any(rank.is_running() for rank in ranks)
    if event == "SIGTERM":
        assert f"Stopped after {RunFolder(tmp_path).newest().training['iteration']} " in log


def train_job(cfg):
    train(cfg, resume=True)


def test_twenty_kills_lose_nothing(tmp_path):
    context = multiprocessing.get_context("forkserver")  # imports once, so restarts are quick
    context.set_forkserver_preload(["tqdm_seg.engine.run", "open_clip", "torch.utils.tensorboard"])
    settings = {"SOLVER__MAX_ITER": 150, "SOLVER__CHECKPOINT_PERIOD": 1, "SOLVER__EMA_DECAY": 0.9}
    draw = random.Random(0)

    def start(name):
        cfg = tiny_config("demo", OUTPUT_DIR=tmp_path / name, DATASETS__TEST=[], **settings)
        process = context.Process(target=train_job, args=(cfg,))
        process.start()
        return process

    folder, reached = RunFolder(tmp_path / "killed"), 0
    for _ in range(20):
        before, process = folder.periodic()[-1:], start("killed")
        wait_for(lambda old=before: folder.periodic()[-1:] != old, process.is_alive)
        time.sleep(draw.uniform(0, 0.12))
        process.kill()
        process.join()
        assert process.exitcode == -signal.SIGKILL
        iterations = [read_checkpoint(path).training["iteration"] for path in folder.checkpoints()]
        assert max(iterations) > reached
        reached = max(iterations)
    for name in ("killed", "whole"):
        (process := start(name)).join()
        assert process.exitcode == 0
    killed, whole = (read_checkpoint(tmp_path / name) for name in ("killed", "whole"))
    torch.testing.assert_close(killed.weights, whole.weights, rtol=0, atol=0)
    assert not list(folder.path.glob("model_*.partial"))
