"""The GPU figures, with torch and timm alone: `python -m tqdm_seg.benchmark.gpu`.

Weights and tokens are random, which changes no timing.
"""

import copy
from functools import partial

import torch
from torch import Tensor

from ..inference.accelerate import accelerate
from ..inference.sliding_window import best_classes, slide
from ..modeling.context_decoder import ContextDecoder
from ..modeling.image_encoder import ImageEncoder, create_trunk
from ..modeling.network import CLIP_MEAN, CLIP_STD, Network, Normalize
from ..modeling.pixel_decoder import PixelDecoder
from ..modeling.pyramid import Pyramid
from ..modeling.text_encoder import END, PromptedClasses, TextEncoder
from ..modeling.tqdm import MaskHead, Objective, Tqdm
from ..modeling.transformer_decoder import TransformerDecoder
from ..runtime import FLOAT_TYPES, autocast, fast_precision
from .op import print_comparisons, time_op
from .timing import Job, median_seconds


def clip_b_tqdm() -> Tqdm:
    """The network of configs/tqdm/clip_b_gta5.yaml, which cannot be read without Detectron2."""
    tokens = torch.randint(END, (19, 9)).index_fill(1, torch.tensor(8), END)
    text = TextEncoder(width=512, depth=12, heads=8, context_length=77, quick_gelu=True)
    trunk = create_trunk(
        "vit_base_patch16_clip_quickgelu_224", joint_width=512, img_size=512, drop_path_rate=0.1
    )
    sizes = {"classes": 19, "joint_width": 512, "width": 256, "heads": 8, "hidden": 2048}
    return Tqdm(
        normalize=Normalize(CLIP_MEAN, CLIP_STD),
        encoder=ImageEncoder(trunk),
        classes=PromptedClasses(text, name_tokens=tokens, template_tokens=tokens, prompt_length=5),
        context_decoder=ContextDecoder(joint_width=512, width=256, depth=3),
        head=MaskHead(
            Pyramid(encoder_width=768, width=256),
            PixelDecoder(depth=6, text_to_pixel=True, recompute=False, **sizes),
            TransformerDecoder(depth=9, **sizes),
        ),
        objective=Objective(),
    )


def training_step(network: Network, images: Tensor, precision: str) -> Job:
    network = copy.deepcopy(network).to(images.device).train()
    network.start_training(FLOAT_TYPES[precision])
    trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(trained, 1e-5, fused=precision != "fp32")
    labels = torch.randint(13, images[:, 0].shape, device=images.device)

    def step() -> None:
        with autocast(images.device, precision):
            losses = network.losses(images, labels)
        torch.stack(list(losses.values())).sum().backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def frame(network: Network, image: Tensor, precision: str, batch: int) -> None:
    with torch.no_grad(), autocast(image.device, precision):
        scores = slide(network, image, window=512, stride=341, batch=batch)
    best_classes(scores, (image.shape[1], image.shape[2])).cpu()


def time_model(
    device: torch.device, *, crops: int = 8, side: int = 512, repeats: int = 5
) -> dict[str, dict[str, float]]:
    """Our defaults against the same model in eager fp32, one window at a time."""
    network, fast = clip_b_tqdm(), fast_precision(device)
    images = 255 * torch.rand(crops, 3, side, side, device=device)
    image = 255 * torch.rand(3, 2 * side, 4 * side, device=device)
    steps = {"ours": training_step(network, images, fast)}
    steps["eager fp32"] = training_step(network, images, "fp32")
    frames: dict[str, Job] = {
        "ours": partial(frame, accelerate(network, device, fast), image, fast, 9)
    }
    frames["eager fp32"] = partial(frame, network.to(device).eval(), image, "fp32", 1)
    return {
        f"training step, {crops} crops": median_seconds(steps, repeats),
        "frame": median_seconds(frames, repeats),
    }


if __name__ == "__main__":
    if not torch.cuda.is_available():
        raise SystemExit("There is no CUDA device. For the CPU, run tools/benchmark.py.")
    gpu = torch.device("cuda")
    print(torch.cuda.get_device_name(), "torch", torch.__version__)
    for value_type in (torch.float32, torch.bfloat16):
        print(value_type)
        print_comparisons(time_op(gpu, batch=8, repeats=50, dtype=value_type))
    print_comparisons(time_model(gpu))
