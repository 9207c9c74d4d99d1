"""Pretrained encoders: CLIP and EVA02-CLIP in open_clip's layout, timm ViTs, and NVIDIA's MiT."""

import torch
from timm.models import Eva, eva, vision_transformer
from torch import nn

from ..errors import UserError
from ..modeling.image_encoder import interpolation_for
from .hub import locate
from .tensors import State, below, load_state, read_file, rename

_CLIP_FILES = ("open_clip_model.safetensors", "open_clip_pytorch_model.bin")
_PLAIN_FILES = ("model.safetensors", "pytorch_model.bin")

_CLIP_TO_TIMM = (
    (r"^transformer\.resblocks\.", "blocks."),
    (r"\.ln_(\d)\.", r".norm\1."),
    (r"\.in_proj_", ".qkv."),
    (r"\.out_proj\.", ".proj."),
    (r"\.c_fc\.", ".fc1."),
    (r"\.c_proj\.", ".fc2."),
    (r"^positional_embedding$", "pos_embed"),
    (r"^conv1\.", "patch_embed.proj."),
    (r"^ln_pre\.", "norm_pre."),
    (r"^ln_(post|final)\.", "norm."),
    (r"^(proj|text_projection)$", "head.weight"),
)
_MIT_TO_TIMM = (
    (r"^(segformer\.)?encoder\.", ""),
    (r"^patch_embeddings\.0\.", "patch_embed."),
    (r"^patch_embeddings\.(\d)\.", r"stages.\1.downsample."),
    (r"^block\.(\d)\.", r"stages.\1.blocks."),
    (r"^layer_norm\.(\d)\.", r"stages.\1.norm."),
    (r"layer_norm_?", "norm"),
    (r"attention\.self\.", "attn."),
    (r"attention\.output\.dense", "attn.proj"),
    (r"\.query\.", ".q."),
    (r"mlp\.dense", "mlp.fc"),
    (r"dwconv\.dwconv", "dwconv"),
)


def clip_tower_to_timm(tower: State) -> State:
    """Either tower of a CLIP model, in timm's names."""
    state = rename(tower, _CLIP_TO_TIMM)
    state.pop("attn_mask", None)
    if "head.weight" in state:
        state["head.weight"] = state["head.weight"].T.contiguous()
    if "class_embedding" in state:
        state["cls_token"] = state.pop("class_embedding")[None, None]
        state["pos_embed"] = state["pos_embed"][None]
    return state


def load_image_trunk(trunk: nn.Module, source: str) -> None:
    has_head = isinstance(trunk.head, nn.Linear)
    path = locate(source, _CLIP_FILES + _PLAIN_FILES if has_head else _PLAIN_FILES + _CLIP_FILES)
    to_timm = (eva if isinstance(trunk, Eva) else vision_transformer).checkpoint_filter_fn
    contents = read_file(path)
    try:
        state = to_timm(contents, trunk, interpolation=interpolation_for(trunk), antialias=False)
    except (AttributeError, KeyError, RuntimeError, ValueError) as error:
        raise UserError(f"{path} does not hold the weights of this image encoder.") from error
    wanted = trunk.state_dict()
    unused_head = {"head.weight", "head.bias"} - wanted.keys()
    load_state(trunk, {k: t.contiguous() for k, t in state.items() if k not in unused_head}, path)


def load_text_encoder(encoder: nn.Module, source: str) -> None:
    path = locate(source, _CLIP_FILES)
    state = read_file(path)
    others = ("visual.", "logit_", "input_resolution", "context_length", "vocab_size")
    tower = below(state, "text.") or {k: t for k, t in state.items() if not k.startswith(others)}
    load_state(encoder, clip_tower_to_timm(tower), path)


def load_mit(encoder: nn.Module, source: str) -> None:
    """Loads a file in the layout of the `nvidia/mit-b*` repositories."""
    path = locate(source, _PLAIN_FILES)
    heads = ("classifier.", "decode_head.")
    kept = {key: tensor for key, tensor in read_file(path).items() if not key.startswith(heads)}
    state = rename(kept, _MIT_TO_TIMM)
    for key in [key for key in state if ".attn.key." in key]:
        pair = state.pop(key), state.pop(key.replace(".key.", ".value."))
        state[key.replace(".key.", ".kv.")] = torch.cat(pair)
    load_state(encoder, state, path)
