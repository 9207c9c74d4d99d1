"""The training step, on Detectron2's loop and hooks."""

import contextlib
import time
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from detectron2.engine import TrainerBase
from detectron2.utils import comm
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from ..checkpoints.tensors import State
from ..config import CfgNode
from ..errors import UserError
from ..runtime import FLOAT_TYPES, autocast, fast_precision, keep_freed_memory
from .distributed import share_batch_norm
from .meta_arch import MetaArchitecture
from .optimizer import WeightAverage, build_optimizer, learning_rate


class Trainer(TrainerBase):
    """Set `batches` to an iterator of this process's samples before calling `train`."""

    batches: Any

    def __init__(self, cfg: CfgNode, model: MetaArchitecture) -> None:
        super().__init__()
        self.cfg, self.device, self.network = cfg, model.device, model.network
        self.precision = fast_precision(self.device) if cfg.SOLVER.AMP.ENABLED else "fp32"
        if self.device.type == "cpu":
            keep_freed_memory()
        self.network.start_training(FLOAT_TYPES[self.precision])
        self.model: nn.Module = model.train()
        if comm.get_world_size() > 1:
            share_batch_norm(model)
            self.model = DistributedDataParallel(model, broadcast_buffers=False)
        self.optimizer = build_optimizer(cfg.SOLVER, self.network)
        self.average = WeightAverage(self.network, cfg.SOLVER.EMA_DECAY)
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=self.precision == "fp16")

    def run_step(self) -> None:
        started = time.perf_counter()
        batch = next(self.batches)
        data_time = time.perf_counter() - started
        metrics = self.step(batch, self.iter)
        rate = self.optimizer.param_groups[-1]["lr"]
        self.storage.put_scalar("lr", rate, smoothing_hint=False)
        self.storage.put_scalars(data_time=data_time, total_loss=sum(metrics.values()), **metrics)

    def step(self, batch: list[dict[str, Any]], iteration: int) -> dict[str, float]:
        """One update. Its randomness depends only on the seed, the iteration and the process."""
        seeds = np.random.SeedSequence([self.cfg.SEED, iteration, comm.get_rank(), 2])
        torch.manual_seed(int(seeds.generate_state(1)[0]))
        losses = self._accumulate_gradients(batch)
        self.scaler.unscale_(self.optimizer)
        metrics = self._checked(losses, batch, iteration)
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate(self.cfg.SOLVER, group["base_lr"], iteration)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        self.average.update(iteration)
        return metrics

    def _accumulate_gradients(self, batch: list[dict[str, Any]]) -> dict[str, Tensor]:
        parts = self.cfg.SOLVER.ACCUMULATION_STEPS
        size = len(batch) // parts
        totals: dict[str, Tensor] = {}
        for part in range(parts):
            waits = isinstance(self.model, DistributedDataParallel) and part < parts - 1
            with self.model.no_sync() if waits else contextlib.nullcontext():  # type: ignore[operator]
                with autocast(self.device, self.precision):
                    losses = self.model(batch[part * size : (part + 1) * size])
                self.scaler.scale(sum(losses.values()) / parts).backward()
            totals = {k: totals.get(k, 0) + loss.detach() / parts for k, loss in losses.items()}
        return totals

    def _checked(
        self, losses: dict[str, Tensor], batch: list[dict[str, Any]], iteration: int
    ) -> dict[str, float]:
        """The losses' means over all processes. Nothing that is not finite gets past this."""
        gradients = [p.grad for p in self.network.parameters() if p.grad is not None]
        values = torch.stack([*losses.values(), nn.utils.get_total_norm(gradients)])
        if comm.get_world_size() > 1:
            dist.all_reduce(values)
        metrics = dict(
            zip([*losses, "the gradient"], (values / comm.get_world_size()).tolist(), strict=True)
        )
        if self.scaler.is_enabled():  # it expects overflows, and skips those steps itself
            del metrics["the gradient"]
        if broken := [name for name, value in metrics.items() if not np.isfinite(value)]:
            names = comm.all_gather([record["file_name"] for record in batch])
            raise UserError(
                f"Iteration {iteration}: {', '.join(broken)} stopped being finite, so training "
                f"ends before this reaches the weights. The batch came from "
                f"{', '.join(name for share in names for name in share)}."
            )
        return {name: metrics[name] for name in losses}

    def weights(self) -> State:
        """What is saved and scored: the weight average, where there is one."""
        return self.network.state_dict() | self.average.average

    def state_dict(self) -> dict[str, Any]:
        """All else that the next iteration depends on."""
        return {
            "optimizer": self.optimizer.state_dict()["state"],
            "scaler": self.scaler.state_dict(),
            "unaveraged": self.average.live,
            "network": self.network.training_state(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """For a trainer whose network was given `weights()`. Rates follow the present config."""
        groups = self.optimizer.state_dict()["param_groups"]
        moments = {i: {k: t.clone() for k, t in s.items()} for i, s in state["optimizer"].items()}
        self.optimizer.load_state_dict({"state": moments, "param_groups": groups})
        if state["scaler"]:
            self.scaler.load_state_dict(state["scaler"])
        for name, tensor in state["unaveraged"].items():
            self.network.state_dict()[name].copy_(tensor)
        for name, tensor in self.network.training_state().items():
            tensor.copy_(state["network"].get(name, tensor))
