"""Starts one process per device, on GPUs (NCCL) or CPUs (gloo), by itself or under torchrun.

Detectron2's own launcher needs CUDA in its conda-forge build.
"""

import datetime
import multiprocessing
import multiprocessing.connection
import os
import signal
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.nn.functional import all_reduce

from ..errors import UserError

# The other processes wait while the first one checks a large data set.
TIMEOUT = datetime.timedelta(hours=3)


def launch(
    job: Callable[[], int],
    *,
    use_cuda: bool,
    processes: int = 1,
    machines: int = 1,
    machine_rank: int = 0,
    url: str = "auto",
) -> int:
    """Runs `job` in every process, and returns the first exit status that is not 0."""
    if processes < 1 or not 0 <= machine_rank < machines:
        raise UserError("--num-gpus must be at least 1, and --machine-rank below --num-machines.")
    if use_cuda and processes > torch.cuda.device_count():
        raise UserError(f"--num-gpus is {processes}, but there are {torch.cuda.device_count()}.")
    if int(os.environ.get("WORLD_SIZE", 1)) > 1 and "LOCAL_RANK" in os.environ:
        ranks = (int(os.environ[name]) for name in ("RANK", "LOCAL_RANK", "WORLD_SIZE"))
        return _join(job, use_cuda, "env://", *ranks)
    if processes * machines == 1:
        return job()
    if url == "auto" and machines > 1:
        raise UserError("Several machines need --dist-url tcp://FIRST_MACHINE:PORT.")
    with tempfile.TemporaryDirectory() as folder:
        url = Path(folder, "rendezvous").as_uri() if url == "auto" else url
        threads = max(1, torch.get_num_threads() // processes)
        children = [
            multiprocessing.get_context("spawn").Process(
                target=_child,
                args=(threads, job, use_cuda, url, machine_rank * processes + local, local),
                kwargs={"world": processes * machines},
            )
            for local in range(processes)
        ]
        return _supervise(children)


def _supervise(children: list[multiprocessing.context.SpawnProcess]) -> int:
    def pass_on(*_: object) -> None:
        for child in children:
            child.terminate()

    for child in children:
        child.start()
    previous = signal.signal(signal.SIGTERM, pass_on)
    running = {child.sentinel: child for child in children}
    try:
        while running:
            child = running.pop(multiprocessing.connection.wait(list(running))[0])  # type: ignore[arg-type]
            child.join()
            if child.exitcode and child.exitcode < 0:
                name = signal.Signals(-child.exitcode).name
                raise UserError(f"Process {children.index(child)} died of {name}; the job stops.")
            if child.exitcode:
                for other in running.values():
                    other.join(5)  # time to print its own message
                return child.exitcode
        return 0
    finally:
        for child in children:
            child.kill()
            child.join()
        signal.signal(signal.SIGTERM, previous)


def _child(
    threads: int,
    job: Callable[[], int],
    use_cuda: bool,
    url: str,
    rank: int,
    local: int,
    *,
    world: int,
) -> None:
    def end_with_parent() -> None:  # or a killed launcher would leave its processes training
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    torch.set_num_threads(threads)
    raise SystemExit(_join(job, use_cuda, url, rank, local, world))


def _join(
    job: Callable[[], int], use_cuda: bool, url: str, rank: int, local: int, world: int
) -> int:
    if use_cuda:
        torch.cuda.set_device(local)
    backend = "nccl" if use_cuda else "gloo"
    dist.init_process_group(backend, url, timeout=TIMEOUT, world_size=world, rank=rank)
    status = job()
    if status == 0:
        dist.destroy_process_group()
    return status


class SharedBatchNorm(nn.BatchNorm2d):
    """BatchNorm over the batches of all processes. PyTorch's SyncBatchNorm has no CPU path."""

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return super().forward(x)
        assert self.running_mean is not None and self.running_var is not None and self.momentum
        precise, processes = x.float(), dist.get_world_size()
        variance, mean = torch.var_mean(precise, (0, 2, 3), correction=0)
        # Every process has a batch of the same size. In fp64 the subtraction below loses nothing.
        moments = torch.stack([mean.double(), variance + mean.double() ** 2])
        mean, square = all_reduce(moments) / processes
        mean, variance = mean.float(), (square - mean**2).float()
        with torch.no_grad():
            count = processes * x[:, 0].numel()
            self.running_mean.lerp_(mean, self.momentum)
            self.running_var.lerp_(variance * count / (count - 1), self.momentum)
        scale = self.weight * (variance + self.eps).rsqrt()
        shift = self.bias - mean * scale
        return torch.addcmul(shift[:, None, None], precise, scale[:, None, None]).to(x.dtype)


def share_batch_norm(network: nn.Module) -> None:
    for module in network.modules():
        if type(module) is nn.BatchNorm2d:
            module.__class__ = SharedBatchNorm
