"""The test protocol: resizing, windows, and optionally several scales and a flip."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor

from ..errors import UserError
from ..modeling.layers import resize
from ..modeling.network import Network
from ..runtime import autocast, choose_precision, exact_convolutions
from .accelerate import accelerate
from .sliding_window import slide


@dataclass(frozen=True, kw_only=True)
class Protocol:
    window: int = 512
    stride: int = 341
    size: tuple[int, int] | None = (2048, 1024)  # (long, short) side; None: never resize
    fill_size: bool = False  # also enlarge up to `size`, as the benchmarks do
    scales: tuple[float, ...] = (1.0,)
    flip: bool = False

    def working_shape(self, height: int, width: int, *, factor: float = 1.0) -> tuple[int, int]:
        """The size at which the network sees an image."""
        scale = 1.0
        if self.size is not None:
            short, long = sorted((height, width))
            scale = min(max(self.size) / long, min(self.size) / short)
            if not self.fill_size:
                scale = min(scale, max(1, self.window / short))
        scale *= factor
        return max(1, int(height * scale + 0.5)), max(1, int(width * scale + 0.5))

    def resized(self, image: np.ndarray, factor: float = 1.0) -> np.ndarray:
        height, width = self.working_shape(*image.shape[:2], factor=factor)
        return cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR)


class Predictor:
    """A network prepared for one device and precision."""

    def __init__(self, network: Network, device: torch.device, precision: str = "auto") -> None:
        self.device, self.precision = device, choose_precision(precision, device)
        self.network = accelerate(network, device, self.precision)

    def run(self, windows: Tensor) -> Tensor:
        with torch.inference_mode():
            scores = self._scores(windows)
        if not scores.sum().isfinite():
            raise UserError(
                f"The model's output is not finite in {self.precision}: its weights are damaged, "
                "or it needs precision fp32."
            )
        return scores

    def _scores(self, windows: Tensor) -> Tensor:
        with autocast(self.device, self.precision), exact_convolutions():
            return self.network(windows)

    @torch.no_grad()
    def __call__(self, image: np.ndarray, protocol: Protocol) -> Tensor:
        """(K, h, w) at the working size of an RGB image: scores, or the views' mean softmax."""
        if protocol.scales == (1.0,) and not protocol.flip:
            return self._view(image, protocol, 1.0)
        shape, total = protocol.working_shape(*image.shape[:2]), torch.tensor(0.0)
        flips = (False, True) if protocol.flip else (False,)
        for scale in protocol.scales:
            for flip in flips:
                scores = resize(self._view(image, protocol, scale, flip)[None], shape)[0]
                total = scores.softmax(0).add_(total)
        return total.div_(len(protocol.scales) * len(flips))

    def _view(
        self, image: np.ndarray, protocol: Protocol, scale: float, flip: bool = False
    ) -> Tensor:
        pixels = torch.from_numpy(protocol.resized(image, scale)).to(self.device).permute(2, 0, 1)
        # A CPU is fastest while activations stay in cache; a GPU needs more to be busy.
        budget = 512**2 * (1 if self.device.type == "cpu" else 9)
        scores = slide(
            self.run,
            pixels.flip(2) if flip else pixels,
            window=protocol.window,
            stride=protocol.stride,
            batch=self.network.window_batch or max(1, budget // protocol.window**2),
        )
        return scores.flip(2) if flip else scores
