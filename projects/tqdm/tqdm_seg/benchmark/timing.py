"""A stopwatch that waits for the GPU."""

import statistics
import time
from collections.abc import Callable

import torch

Job = Callable[[], object]


def seconds(job: Job) -> float:
    def now() -> float:
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        return time.perf_counter()

    started = now()
    job()
    return now() - started


def median_seconds(jobs: dict[str, Job], repeats: int) -> dict[str, float]:
    """The jobs take turns, so that a machine's drift reaches all alike. Two rounds warm up."""
    rounds = [{name: seconds(job) for name, job in jobs.items()} for _ in range(2 + repeats)]
    return {name: statistics.median(times[name] for times in rounds[2:]) for name in jobs}
