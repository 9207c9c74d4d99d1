"""What training, inference and export ask of every segmentation network."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

CLIP_MEAN = tuple(255 * value for value in (0.48145466, 0.4578275, 0.40821073))
CLIP_STD = tuple(255 * value for value in (0.26862954, 0.26130258, 0.27577711))
IMAGENET_MEAN = (123.675, 116.28, 103.53)
IMAGENET_STD = (58.395, 57.12, 57.375)


class Network(nn.Module):
    """Takes (B, 3, H, W) RGB images in 0-255, and normalises them itself."""

    # The windows in a batch at test time, for a network whose output depends on them.
    window_batch: int | None = None

    def forward(self, images: Tensor) -> Tensor:
        """Class scores (B, K, h, w) in fp32, on a coarser grid that covers the whole image."""
        raise NotImplementedError

    def losses(self, images: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """The weighted loss terms for (B, H, W) int64 labels."""
        raise NotImplementedError

    def is_pretrained(self, parameter_name: str) -> bool:
        """Whether this parameter trains at the encoder's lower rate."""
        raise NotImplementedError

    def start_training(self, dtype: torch.dtype = torch.float32) -> None:
        """Called once the initial weights are on their device. Products will run in `dtype`."""

    def training_state(self) -> dict[str, Tensor]:
        """Tensors beyond the state dict that a resumed run must restore, in place."""
        return {}


class Normalize(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        for name, values in (("mean", mean), ("std", std)):
            constant = torch.tensor(values, dtype=torch.float32, device="cpu")
            self.register_buffer(name, constant[:, None, None], persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.std
