"""The registered meta-architectures: thin adapters from Detectron2's interface to a network."""

from typing import Any

import torch
from detectron2.modeling import META_ARCH_REGISTRY
from torch import Tensor, nn

from ..checkpoints.build import build_network
from ..checkpoints.checkpoint import read_checkpoint
from ..checkpoints.restore import load_trained
from ..classes import IGNORE, STREET_CLASSES
from ..config import CfgNode, add_defaults, check_config
from ..data.catalog import get_dataset, register_datasets
from ..inference.predictor import Predictor
from ..inference.settings import protocol_of
from ..modeling.layers import resize
from ..modeling.network import Network


def add_tqdm_config(cfg: CfgNode) -> None:
    """Adds this project's keys to a Detectron2 config, and registers its models and data sets."""
    add_defaults(cfg)
    register_datasets(cfg)


def class_names_of(cfg: CfgNode) -> list[str]:
    """The config's own classes, or else those of its first data set."""
    datasets = [*cfg.DATASETS.TRAIN, *cfg.DATASETS.TEST]
    if cfg.MODEL.CLASS_NAMES or not datasets:
        return list(cfg.MODEL.CLASS_NAMES or STREET_CLASSES)
    return list(get_dataset(cfg, datasets[0]).class_names)


class MetaArchitecture(nn.Module):
    """Takes dicts with a (3, H, W) RGB `image` in 0-255 and, in training, `sem_seg` labels.

    Unless it is given a network, it loads MODEL.WEIGHTS, strictly, or the pretrained encoders.
    """

    def __init__(self, cfg: CfgNode, network: Network | None = None) -> None:
        super().__init__()
        if network is None:
            cfg, network = _load(cfg)
        self.cfg, self.network = cfg, network
        self._predictor: tuple[object, Predictor] | None = None

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def forward(self, inputs: list[dict[str, Any]]) -> Any:
        if self.training:
            self._predictor = None
            return self.network.losses(*self._pad(inputs))
        outputs = []
        for record in inputs:
            image = record["image"].round().clamp(0, 255).byte().permute(1, 2, 0).cpu().numpy()
            scores = self.predictor()(image, protocol_of(self.cfg))
            shape = record.get("height", image.shape[0]), record.get("width", image.shape[1])
            outputs.append({"sem_seg": resize(scores[None], shape)[0]})
        return outputs

    def predictor(self) -> Predictor:
        """The network prepared for inference, made again whenever its weights have changed."""
        stamp = [(tensor.data_ptr(), tensor._version) for tensor in self.state_dict().values()]
        if self._predictor is None or self._predictor[0] != stamp:
            self._predictor = stamp, Predictor(self.network, self.device, self.cfg.TEST.PRECISION)
        return self._predictor[1]

    def _pad(self, inputs: list[dict[str, Any]]) -> tuple[Tensor, Tensor]:
        """Crops at the top left of the crop size, on the mean colour and ignored labels."""
        shapes = [self.cfg.INPUT.CROP.SIZE, *(record["sem_seg"].shape for record in inputs)]
        size = len(inputs), *(max(sides) for sides in zip(*shapes, strict=True))
        images = torch.tensor(self.cfg.MODEL.PIXEL_MEAN, device=self.device).repeat(*size, 1)
        images = images.permute(0, 3, 1, 2)
        labels = torch.full(size, IGNORE, device=self.device)
        for index, record in enumerate(inputs):
            height, width = record["sem_seg"].shape
            images[index, :, :height, :width] = record["image"].to(self.device)
            labels[index, :height, :width] = record["sem_seg"].to(self.device)
        return images, labels


def _load(cfg: CfgNode) -> tuple[CfgNode, Network]:
    check_config(cfg)
    if cfg.MODEL.WEIGHTS:
        cfg, network = load_trained(read_checkpoint(cfg.MODEL.WEIGHTS), cfg)
    else:
        cfg = cfg.clone()
        cfg.defrost()
        cfg.MODEL.CLASS_NAMES = class_names_of(cfg)
        network = build_network(cfg, pretrained=True)
    register_datasets(cfg)
    return cfg, network.train()


@META_ARCH_REGISTRY.register()
class TQDM(MetaArchitecture):
    """The textual query-driven mask transformer, with its baselines and ablations."""


@META_ARCH_REGISTRY.register()
class IBAFormer(MetaArchitecture):
    """SegFormer, with or without intra-batch attention."""


@META_ARCH_REGISTRY.register()
class ZeroShotCLIP(MetaArchitecture):
    """CLIP's dense image-text similarity. It has nothing to train."""
