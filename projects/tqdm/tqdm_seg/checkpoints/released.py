"""Checkpoints of the tqdm authors' released code, translated to our names and settings."""

import math
import re
from typing import Any

from .pretrained import clip_tower_to_timm
from .tensors import State, below, rename

_EVA_TO_TIMM = (
    (r"\.([qv])_bias$", r".\1_proj.bias"),
    (r"\.(inner_attn_ln|ffn_ln)\.", ".norm."),
    (r"\.w1\.", ".fc1_g."),
    (r"\.w2\.", ".fc1_x."),
    (r"\.w3\.", ".fc2."),
)
_PIXEL, _QUERY = r"^(head\.pixel_decoder\.layers\.\d+)", r"^(head\.decoder\.layers\.\d+)"
_DECODERS = (
    (r"^contexts$", "classes.prompt"),
    (r"^gamma$", "context_decoder.gamma"),
    (r"^context_decoder\.decoder\.", "context_decoder.layers."),
    (r"\.mlp\.0\.", ".mlp.fc1."),
    (r"\.mlp\.3\.", ".mlp.fc2."),
    (r"^backbone\.fpn1\.0\.", "head.pyramid.p0_neck.0.neck."),
    (r"^backbone\.fpn1\.1\.", "head.pyramid.p0_neck.1."),
    (r"^backbone\.fpn1\.3\.", "head.pyramid.p0.neck."),
    (r"^backbone\.fpn2\.0\.", "head.pyramid.p1.neck."),
    (r"^decode_head\.pixel_decoder\.(encoder\.)?", "head.pixel_decoder."),
    (r"^decode_head\.(transformer_decoder\.)?", "head.decoder."),
    (r"pixel_decoder\.lateral_convs\.0\.conv", "pyramid.p0.projection"),
    (r"pixel_decoder\.lateral_convs\.0\.gn", "pyramid.groups.0"),
    (r"pixel_decoder\.input_convs\.2\.conv", "pyramid.p1.projection"),
    (r"pixel_decoder\.input_convs\.2\.gn", "pyramid.groups.1"),
    (r"pixel_decoder\.input_convs\.1\.conv", "pyramid.p2"),
    (r"pixel_decoder\.input_convs\.1\.gn", "pyramid.groups.2"),
    (r"pixel_decoder\.input_convs\.0\.conv", "pyramid.p3"),
    (r"pixel_decoder\.input_convs\.0\.gn", "pyramid.groups.3"),
    (r"output_convs\.0\.conv", "output_conv.0"),
    (r"output_convs\.0\.gn", "output_conv.1"),
    (r"text_pos_embed\.weight", "text_positions"),
    (r"(level_encoding|level_embed|query_embed)\.weight", r"\1"),
    (_PIXEL + r"\.attentions\.0", r"\1.deform"),
    (_PIXEL + r"\.attentions\.1\.attn", r"\1.text_attn"),
    (_PIXEL + r"\.norms\.0", r"\1.deform_norm"),
    (_PIXEL + r"\.norms\.1", r"\1.text_norm"),
    (_QUERY + r"\.attentions\.0\.attn", r"\1.cross_attn"),
    (_QUERY + r"\.attentions\.1\.attn", r"\1.self_attn"),
    (_QUERY + r"\.norms\.0", r"\1.cross_norm"),
    (_QUERY + r"\.norms\.1", r"\1.self_norm"),
    (r"\.norms\.2", ".ffn_norm"),
    (r"ffns\.0\.layers\.0\.0", "ffn.fc1"),
    (r"ffns\.0\.layers\.1", "ffn.fc2"),
    (r"attn\.out_proj", "attn.proj"),
)


def is_released(state: Any) -> bool:
    return isinstance(state, dict) and "decode_head.pixel_decoder.text_proj.weight" in state


def translate_encoder(released: State, prefix: str = "backbone.") -> State:
    """One of the two image encoders (`backbone.` or `reg_E0.`), without its necks."""
    tower = {k: t for k, t in below(released, prefix).items() if not re.search("^fpn|rope", k)}
    if "class_embedding" in tower:
        # The released model adds its class embedding twice; ours adds it once.
        tower = clip_tower_to_timm(tower | {"class_embedding": 2 * tower["class_embedding"]})
    return {f"trunk.{key}": tensor for key, tensor in rename(tower, _EVA_TO_TIMM).items()}


def translate_state(released: State) -> State:
    towers = r"backbone\.(?!fpn)|reg_E0\.|text_encoder\."
    decoders = {key: tensor for key, tensor in released.items() if not re.match(towers, key)}
    state = {}
    for key, tensor in rename(decoders, _DECODERS).items():
        if ".in_proj_" in key:
            for name, part in zip("qkv", tensor.chunk(3), strict=True):
                state[key.replace(".in_proj_", f".{name}_proj.")] = part
        else:  # our 1x1 convolutions are linear layers
            state[key] = tensor.flatten(1) if tensor.shape[2:] == (1, 1) else tensor
    state["classes.prompt"] = state["classes.prompt"][0]
    text = clip_tower_to_timm(below(released, "text_encoder."))
    state |= {f"classes.encoder.{key}": tensor for key, tensor in text.items()}
    return state | {f"encoder.{key}": t for key, t in translate_encoder(released).items()}


def describe(state: State) -> tuple[str, dict[str, Any]]:
    """The shipped config that a translated state belongs to, and what its shapes add to it."""
    patch = state["encoder.trunk.patch_embed.proj.weight"].shape[-1]
    grid = math.isqrt(state["encoder.trunk.pos_embed"].shape[1] - 1)
    model = {
        "ENCODER": {"IMAGE_SIZE": grid * patch, "ALIGN_PATCHES": False},
        "TEXT": {
            "PROMPT_LENGTH": len(state["classes.prompt"]),
            "CONTEXT_LENGTH": len(state["classes.encoder.pos_embed"]),
        },
    }
    is_clip = "encoder.trunk.norm_pre.weight" in state
    return f"tqdm/{'clip_b' if is_clip else 'eva02_l'}_gta5.yaml", model
