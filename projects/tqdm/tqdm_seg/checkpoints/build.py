"""From a config to a network with its weights: the only code that knows both."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import nn

from ..classes import checked_names
from ..config import CfgNode
from ..errors import UserError
from ..modeling.adapters import add_adapters
from ..modeling.context_decoder import ContextDecoder
from ..modeling.criterion import MaskCriterion
from ..modeling.image_encoder import ImageEncoder, create_trunk
from ..modeling.light_head import JointProjection, LightHead
from ..modeling.network import Network, Normalize
from ..modeling.pixel_decoder import PixelDecoder
from ..modeling.pyramid import Pyramid
from ..modeling.segformer import MIT_VARIANTS, SegFormer, create_mit
from ..modeling.text_encoder import ClassEmbeddings, PromptedClasses, TextEncoder, tokenize
from ..modeling.tqdm import MaskHead, Objective, Tqdm
from ..modeling.transformer_decoder import TransformerDecoder
from ..modeling.zero_shot import ZeroShot, embed_phrases
from .pretrained import load_image_trunk, load_mit, load_text_encoder


def build_network(cfg: CfgNode, *, pretrained: bool) -> Network:
    """A new network. Its encoders get their pretrained weights only if `pretrained` is set."""
    checked_names(cfg.MODEL.CLASS_NAMES)
    builders = {"TQDM": _tqdm, "IBAFormer": _ibaformer, "ZeroShotCLIP": _zero_shot}
    return builders[cfg.MODEL.META_ARCHITECTURE](cfg, pretrained)


def _tower[M: nn.Module](create: Callable[[], M], load: Callable[[M, str], None], source: str) -> M:
    with torch.device("meta") if source else nullcontext():  # skips the random initialisation
        tower = create()
    if source:
        load(tower, source)
    return tower


def _image_encoder(cfg: CfgNode, node: CfgNode, pretrained: bool) -> ImageEncoder:
    sizes = {"embed_dim": node.WIDTH, "depth": node.DEPTH, "num_heads": node.HEADS}
    trunk = _tower(
        lambda: create_trunk(
            node.NAME,
            joint_width=cfg.MODEL.TEXT.WIDTH if node.JOINT else 0,
            img_size=node.IMAGE_SIZE,
            drop_path_rate=node.DROP_PATH,
            **{name: size for name, size in sizes.items() if size},
        ),
        load_image_trunk,
        node.WEIGHTS if pretrained else "",
    )
    trunk.requires_grad_(not node.FROZEN)
    for block in list(trunk.blocks)[::-1][: node.ADAPTERS.BLOCKS]:
        add_adapters(block, node.ADAPTERS.RANK, minor_start=node.ADAPTERS.START == "minor")
    return ImageEncoder(
        trunk,
        scale=node.SCALE,
        align_patches=node.ALIGN_PATCHES,
        recompute=cfg.SOLVER.GRADIENT_CHECKPOINTING,
    )


def text_encoder(cfg: CfgNode, pretrained: bool) -> TextEncoder:
    node = cfg.MODEL.TEXT
    return _tower(
        lambda: TextEncoder(
            width=node.WIDTH,
            depth=node.DEPTH,
            heads=node.HEADS,
            context_length=node.CONTEXT_LENGTH,
            quick_gelu=node.QUICK_GELU,
        ),
        load_text_encoder,
        node.WEIGHTS if pretrained else "",
    )


def class_tokens(cfg: CfgNode) -> dict[str, Any]:
    names, node = cfg.MODEL.CLASS_NAMES, cfg.MODEL.TEXT
    sentences = [node.TEMPLATE.replace("{}", name) for name in names]
    return {
        "name_tokens": tokenize(names, limit=node.CONTEXT_LENGTH, gap=node.PROMPT_LENGTH),
        "template_tokens": tokenize(sentences, limit=node.CONTEXT_LENGTH),
    }


def _class_embeddings(cfg: CfgNode, pretrained: bool) -> PromptedClasses | ClassEmbeddings:
    if cfg.MODEL.TQDM.QUERIES == "random":
        if cfg.MODEL.LOSS.LANGUAGE_WEIGHT:
            raise UserError("Random queries have no text: set MODEL.LOSS.LANGUAGE_WEIGHT to 0.")
        return ClassEmbeddings(torch.randn(len(cfg.MODEL.CLASS_NAMES), cfg.MODEL.TEXT.WIDTH))
    tokens = class_tokens(cfg)  # before any download, so that a bad name fails at once
    return PromptedClasses(
        text_encoder(cfg, pretrained), prompt_length=cfg.MODEL.TEXT.PROMPT_LENGTH, **tokens
    )


def _mask_head(cfg: CfgNode, encoder_width: int) -> MaskHead:
    node = cfg.MODEL.TQDM
    shared = {
        "classes": len(cfg.MODEL.CLASS_NAMES),
        "joint_width": cfg.MODEL.TEXT.WIDTH,
        "width": node.WIDTH,
        "heads": node.HEADS,
        "hidden": node.FFN_WIDTH,
    }
    return MaskHead(
        Pyramid(encoder_width=encoder_width, width=node.WIDTH),
        PixelDecoder(
            depth=node.PIXEL_LAYERS,
            text_to_pixel=node.TEXT_TO_PIXEL,
            recompute=cfg.SOLVER.GRADIENT_CHECKPOINTING,
            **shared,
        ),
        TransformerDecoder(depth=node.DECODER_LAYERS, **shared),
    )


def _objective(node: CfgNode) -> Objective:
    return Objective(
        masks=MaskCriterion(
            class_weight=node.CLASS_WEIGHT,
            mask_weight=node.MASK_WEIGHT,
            dice_weight=node.DICE_WEIGHT,
            no_object_weight=node.NO_OBJECT_WEIGHT,
            points=node.POINTS,
            ignored_is_background=node.IGNORED_IS_BACKGROUND,
            bipartite=node.MATCHING == "bipartite",
        ),
        language_weight=node.LANGUAGE_WEIGHT,
        vision_language_weight=node.VISION_LANGUAGE_WEIGHT,
        vision_weight=node.VISION_WEIGHT,
    )


def _tqdm(cfg: CfgNode, pretrained: bool) -> Tqdm:
    node = cfg.MODEL.TQDM
    classes = _class_embeddings(cfg, pretrained)
    encoder = _image_encoder(cfg, cfg.MODEL.ENCODER, pretrained)
    context_decoder = None
    if node.CONTEXT_LAYERS:
        context_decoder = ContextDecoder(
            joint_width=cfg.MODEL.TEXT.WIDTH, width=node.WIDTH, depth=node.CONTEXT_LAYERS
        )
    widths = {
        "stacked_width": len(encoder.tapped) * encoder.width,
        "joint_width": cfg.MODEL.TEXT.WIDTH,
    }
    head: MaskHead | LightHead | None = None
    if node.HEAD == "mask":
        head = _mask_head(cfg, encoder.width)
    elif node.HEAD == "light":
        head = LightHead(width=node.WIDTH, **widths)
    return Tqdm(
        normalize=Normalize(cfg.MODEL.PIXEL_MEAN, cfg.MODEL.PIXEL_STD),
        encoder=encoder,
        classes=classes,
        context_decoder=context_decoder,
        projection=None if cfg.MODEL.ENCODER.JOINT else JointProjection(**widths),
        head=head,
        objective=_objective(cfg.MODEL.LOSS),
        temperature=node.TEMPERATURE,
    )


def _ibaformer(cfg: CfgNode, pretrained: bool) -> SegFormer:
    node = cfg.MODEL.IBAFORMER
    encoder = create_mit(node.VARIANT, drop_path=node.DROP_PATH)
    if pretrained and node.WEIGHTS:
        load_mit(encoder, node.WEIGHTS)
    return SegFormer(
        normalize=Normalize(cfg.MODEL.PIXEL_MEAN, cfg.MODEL.PIXEL_STD),
        encoder=encoder,
        classes=len(cfg.MODEL.CLASS_NAMES),
        decoder_width=MIT_VARIANTS[node.VARIANT][2],
        mixing=None if node.ATTENTION == "self" else node.ATTENTION,
        stages=node.STAGES,
        before_decoder=node.BEFORE_DECODER,
        cross_sample_batch=cfg.TEST.CROSS_SAMPLE_BATCH,
        recompute=cfg.SOLVER.GRADIENT_CHECKPOINTING,
    )


def _zero_shot(cfg: CfgNode, pretrained: bool) -> ZeroShot:
    node = cfg.MODEL.ZERO_SHOT
    groups = _phrases_by_class(cfg.MODEL.CLASS_NAMES, node.SYNONYMS)
    phrases = [phrase for group in groups for phrase in group]
    widest = max(map(len, groups))
    members = [[phrases.index(group[i % len(group)]) for i in range(widest)] for group in groups]
    embeddings = torch.empty(len(phrases), cfg.MODEL.TEXT.WIDTH)
    if pretrained:
        embeddings = embed_phrases(text_encoder(cfg, pretrained), phrases, node.TEMPLATES)
    return ZeroShot(
        clip=_image_encoder(cfg, cfg.MODEL.ENCODER, pretrained),
        guide=_image_encoder(cfg, node.GUIDE, pretrained),
        phrases=embeddings,
        members=torch.tensor(members),
    )


def _phrases_by_class(names: Sequence[str], synonyms: CfgNode) -> list[list[str]]:
    """Each name with its synonyms. A synonym that the user has made a class belongs to that one."""
    taken = {name.lower() for name in names}
    groups = []
    for name in names:
        others = synonyms.get(name, synonyms.get(name.lower(), []))
        others = checked_names(others) if others else ()
        groups.append([name, *(phrase for phrase in others if phrase.lower() not in taken)])
    return groups
