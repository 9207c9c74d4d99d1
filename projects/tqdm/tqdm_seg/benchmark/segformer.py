"""Our SegFormer against that of `transformers`, which must be installed. Weights are random."""

from functools import partial

import torch

from ..inference.predictor import Predictor
from ..modeling.network import IMAGENET_MEAN, IMAGENET_STD, Normalize
from ..modeling.segformer import MIT_VARIANTS, SegFormer, create_mit
from .timing import Job, median_seconds


def time_segformer(
    device: torch.device, *, repeats: int, variant: str = "b5", side: int = 768
) -> dict[str, dict[str, float]]:
    from transformers import SegformerConfig, SegformerForSemanticSegmentation

    widths, depths, width = MIT_VARIANTS[variant]
    sizes = {"hidden_sizes": widths, "depths": depths, "decoder_hidden_size": width}
    theirs = SegformerForSemanticSegmentation(SegformerConfig.from_dict(sizes | {"num_labels": 19}))
    normalize = Normalize(IMAGENET_MEAN, IMAGENET_STD)
    ours = SegFormer(
        normalize=normalize, encoder=create_mit(variant), classes=19, decoder_width=width
    )
    image = 255 * torch.rand(1, 3, side, side)
    jobs: dict[str, Job] = {
        name: partial(Predictor(ours, device, precision).run, image.to(device))
        for name, precision in {"ours": "auto", "ours in fp32": "fp32"}.items()
    }
    theirs = torch.nn.Module.to(theirs, device).eval()
    jobs["transformers"] = torch.inference_mode()(partial(theirs, normalize(image).to(device)))
    return {f"SegFormer-{variant.upper()}, {side}x{side}": median_seconds(jobs, repeats)}
