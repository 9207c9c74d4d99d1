"""AdamW's parameter groups, the rate schedule and the weight average."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from ..config import CfgNode
from ..modeling.network import Network


def build_optimizer(solver: CfgNode, network: Network) -> torch.optim.AdamW:
    groups = defaultdict(list)
    for name, parameter in network.named_parameters():
        if parameter.requires_grad:
            groups[_role(name, network)].append(parameter)
    settings = {
        "encoder": (solver.BACKBONE_MULTIPLIER, solver.WEIGHT_DECAY),
        "embedding": (1, solver.WEIGHT_DECAY_EMBED),
        "norm": (1, solver.WEIGHT_DECAY_NORM),
        "other": (1, solver.WEIGHT_DECAY),
    }
    return torch.optim.AdamW(
        [
            {"params": groups[role], "base_lr": solver.BASE_LR * factor, "weight_decay": decay}
            for role, (factor, decay) in settings.items()
            if groups[role]
        ],
        fused=True,
    )


def _role(name: str, network: Network) -> str:
    """By name, as in the released code: the encoder's norms and the group norms do decay."""
    if network.is_pretrained(name):
        return "encoder"
    if name.endswith(("query_embed", "level_embed")):
        return "embedding"
    return "norm" if "norm" in name else "other"


def learning_rate(solver: CfgNode, base: float, iteration: int) -> float:
    """A linear warm-up, times a polynomial decay to an absolute floor."""
    floor = min(solver.MIN_LR, base)
    rate = (base - floor) * (1 - iteration / solver.MAX_ITER) ** solver.POLY_POWER + floor
    if iteration < solver.WARMUP_ITERS:
        rate *= 1 - (1 - iteration / solver.WARMUP_ITERS) * (1 - solver.WARMUP_FACTOR)
    return rate


class WeightAverage:
    """An exponential moving average of the trained parameters and the batch statistics."""

    def __init__(self, network: nn.Module, decay: float) -> None:
        self.decay = decay
        self.live: dict[str, Tensor] = {
            name: tensor.detach()
            for name, tensor in network.state_dict(keep_vars=True).items()
            if decay and (tensor.requires_grad or name.endswith(("running_mean", "running_var")))
        }
        self.average = {name: tensor.clone() for name, tensor in self.live.items()}

    def update(self, iteration: int) -> None:
        if self.live:
            decay = min(self.decay, iteration / (iteration + 10))  # soon forgets the random start
            torch._foreach_lerp_(list(self.average.values()), list(self.live.values()), 1 - decay)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Within this context, the network holds the averaged weights."""
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def _swap(self) -> None:
        for name, live in self.live.items():
            held = live.clone()
            live.copy_(self.average[name])
            self.average[name].copy_(held)
