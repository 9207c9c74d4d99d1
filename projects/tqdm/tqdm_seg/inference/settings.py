"""The test protocol that a config describes."""

from ..config import CfgNode
from .predictor import Protocol


def protocol_of(cfg: CfgNode, benchmark_size: tuple[int, int] | None = None) -> Protocol:
    test = cfg.TEST
    return Protocol(
        window=test.WINDOW,
        stride=test.STRIDE,
        size=benchmark_size or tuple(test.SIZE),
        fill_size=benchmark_size is not None,
        scales=tuple(test.AUG.SCALES) if test.AUG.ENABLED else (1.0,),
        flip=test.AUG.ENABLED and test.AUG.FLIP,
    )
