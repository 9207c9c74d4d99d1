"""Maps from inside a network, computed over whole images by the usual sliding window."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..errors import UserError
from ..inference.predictor import Predictor, Protocol
from ..modeling.network import Network
from ..modeling.text_encoder import score_map
from ..modeling.tqdm import Decoded, MaskHead, Tqdm
from ..modeling.zero_shot import ZeroShot


class Probe(Network):
    """A network whose "scores" are `read(network, images)`, (B, channels, h, w)."""

    def __init__(self, network: Network, read: Callable[[Any, Tensor], Tensor]) -> None:
        super().__init__()
        self.network, self.read = network, read

    def forward(self, images: Tensor) -> Tensor:
        return self.read(self.network, images).float()


def similarity_probe(network: Network) -> Probe:
    """Eq. S1 before its scaling: each class's text against each cell's embedding."""
    if isinstance(network, ZeroShot):
        return Probe(network, ZeroShot.forward)
    if not isinstance(network, Tqdm):
        raise UserError("This model has no text embeddings, so it has no image-text similarity.")

    def read(network: Tqdm, images: Tensor) -> Tensor:
        image, text = network.encode(images)
        return score_map(text, image.dense)

    return Probe(network, read)


def _decode(network: Tqdm, images: Tensor) -> Decoded:
    assert isinstance(network.head, MaskHead)
    return network.head(*network.encode(images), every_output=True)


def _require_mask_head(network: Network) -> None:
    if not isinstance(network, Tqdm) or not isinstance(network.head, MaskHead):
        raise UserError("This analysis needs a trained tqdm model with its mask decoder.")


def proposal_probe(network: Network) -> Probe:
    """Eq. S2 before its threshold: the masks of the initial queries."""
    _require_mask_head(network)
    return Probe(network, lambda n, x: _decode(n, x).predictions.mask_logits[:, 0].sigmoid())


def _before_and_after(network: Tqdm, images: Tensor) -> Tensor:
    """(B, 2, D, h, w) unit vectors: the finest level on entering and leaving the pixel decoder."""
    decoded = _decode(network, images)
    features = torch.stack([decoded.pyramid[1], decoded.pixels.memories[-1]], 1)
    return F.normalize(features.float(), dim=2)


def coherence_probe(
    network: Network, image: np.ndarray, pixel: tuple[int, int], protocol: Protocol
) -> Probe:
    """Fig. 7: cosines with the embedding of `pixel` (x, y) of `image`, before and after."""
    _require_mask_head(network)
    (x, y), (height, width) = pixel, image.shape[:2]
    if not (0 <= x < width and 0 <= y < height):
        raise UserError(f"The pixel ({x}, {y}) is outside the first image, {width}x{height}.")
    working = protocol.resized(image)
    spans, within = [], []
    for share, length in zip(((y + 0.5) / height, (x + 0.5) / width), working.shape, strict=False):
        size = min(protocol.window, length)  # the window that is centred on the pixel
        start = int(np.clip(share * length - size / 2, 0, length - size))
        spans.append(slice(start, start + size))
        within.append((share * length - start) / size)
    window = torch.tensor(working[spans[0], spans[1]]).permute(2, 0, 1)[None].float()
    features = Predictor(Probe(network, _before_and_after), torch.device("cpu")).run(window)[0]
    row, column = (int(at * cells) for at, cells in zip(within, features.shape[2:], strict=True))
    chosen = features[:, :, row, column, None, None]
    return Probe(network, lambda n, x: (_before_and_after(n, x) * chosen.to(x.device)).sum(2))
