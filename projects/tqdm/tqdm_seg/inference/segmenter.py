"""The Python interface for segmenting images."""

import dataclasses
import weakref
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import overload

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..checkpoints.checkpoint import read_checkpoint, write_folder
from ..checkpoints.restore import load_trained, load_zero_shot
from ..checkpoints.tensors import State
from ..classes import checked_names
from ..config import SHIPPED_CONFIGS, CfgNode, load_config
from ..data.images import Bytes, ImageLike, read_image
from ..modeling.layers import resize
from ..modeling.network import Network
from ..runtime import choose_device
from .drawing import overlay
from .predictor import Predictor
from .settings import protocol_of
from .sliding_window import best_classes

Device = str | torch.device | None


class Prediction:
    """One image's result. `labels` is (H, W) uint8, and indexes `class_names`."""

    def __init__(self, segmenter: "Segmenter", image: Bytes, scores: Tensor) -> None:
        self.image, self.class_names = image, segmenter.class_names
        self.labels: Bytes = best_classes(scores, image.shape[:2]).cpu().numpy()
        # Only the segmenter's latest scores are kept, so a long list of results stays small.
        self._segmenter, self._scores = segmenter, weakref.ref(scores)

    @cached_property
    def scores(self) -> NDArray[np.float32]:
        """(K, H, W), averaged over windows, before any softmax."""
        scores = self._scores()
        if scores is None:
            scores = self._segmenter.predictor(self.image, self._segmenter.protocol)
        return resize(scores[None], self.labels.shape)[0].cpu().numpy()

    def overlay(self) -> Bytes:
        """(H, W, 3) RGB: the class colours over the image, with a legend."""
        title = "zero-shot" if self._segmenter.is_zero_shot else ""
        return overlay(self.image, self.labels, self.class_names, title)


class Segmenter:
    """Call it on a path, a PIL image or an RGB array, or on a list of them.

    Make one with `from_pretrained` or `zero_shot`. Both take:
        device: by default, CUDA if there is one.
        precision: "auto" is the fastest floating-point format of the device; "fp32" is exact.
        resize: False runs the network on the image's own pixels, whatever its size.
    """

    def __init__(
        self,
        cfg: CfgNode,
        network: Network,
        weights: State,
        *,
        device: Device = None,
        precision: str = "auto",
        resize: bool = True,
    ) -> None:
        self.cfg = cfg
        self.class_names: tuple[str, ...] = tuple(cfg.MODEL.CLASS_NAMES)
        self.is_zero_shot: bool = cfg.MODEL.META_ARCHITECTURE == "ZeroShotCLIP"
        self.protocol = protocol_of(cfg)
        if not resize:
            self.protocol = dataclasses.replace(self.protocol, size=None)
        self.predictor = Predictor(network, choose_device(device), precision)
        self._weights = weights  # for save_pretrained: the predictor holds them transformed
        self._latest_scores: Tensor | None = None

    @classmethod
    def from_pretrained(
        cls,
        path_or_hub_id: str | Path,
        *,
        device: Device = None,
        precision: str = "auto",
        resize: bool = True,
    ) -> "Segmenter":
        """Loads our `.pth`, the authors' `.pth`, a folder or a Hugging Face repository."""
        checkpoint = read_checkpoint(path_or_hub_id)
        cfg, network = load_trained(checkpoint)
        # A second mapping of the file takes no memory until save_pretrained reads it.
        weights = read_checkpoint(checkpoint.path).weights
        return cls(cfg, network, weights, device=device, precision=precision, resize=resize)

    @classmethod
    def zero_shot(
        cls,
        classes: Sequence[str] | None = None,
        *,
        device: Device = None,
        precision: str = "auto",
        resize: bool = True,
    ) -> "Segmenter":
        """Segments any classes, by default the 19 street classes, with no training."""
        cfg = load_config(SHIPPED_CONFIGS / "zero_shot.yaml")
        if classes is not None:
            cfg.MODEL.CLASS_NAMES = list(checked_names(classes))
        cfg, network = load_zero_shot(cfg)
        weights = network.state_dict()
        return cls(cfg, network, weights, device=device, precision=precision, resize=resize)

    def save_pretrained(self, folder: str | Path) -> None:
        """Writes `model.safetensors` and `config.json`: all that `from_pretrained` needs."""
        write_folder(Path(folder).expanduser(), self.cfg, self._weights)

    @overload
    def __call__(self, images: ImageLike) -> Prediction: ...
    @overload
    def __call__(self, images: list[ImageLike] | tuple[ImageLike, ...]) -> list[Prediction]: ...
    def __call__(
        self, images: ImageLike | list[ImageLike] | tuple[ImageLike, ...]
    ) -> Prediction | list[Prediction]:
        if isinstance(images, list | tuple):
            return [self._segment(image) for image in images]
        return self._segment(images)

    def _segment(self, source: ImageLike) -> Prediction:
        image = read_image(source)
        if isinstance(source, np.ndarray):
            image = image.copy()  # the caller may reuse its buffer, as for video frames
        self._latest_scores = None  # frees them before the next ones are made
        self._latest_scores = scores = self.predictor(image, self.protocol)
        return Prediction(self, image, scores)
