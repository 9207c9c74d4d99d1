"""Every config key that this project adds or reads, with its default: tqdm on CLIP ViT-B/16."""

from typing import Any

import torch
import yaml
from detectron2.config import CfgNode, get_cfg

from ..modeling.network import CLIP_MEAN, CLIP_STD

_CLIP = "timm/vit_base_patch16_clip_224.openai"


def default_config() -> CfgNode:
    cfg = get_cfg()
    add_defaults(cfg)
    return cfg


def plain(cfg: CfgNode) -> dict[str, Any]:
    """As dictionaries and lists, which is how it would be after saving and loading."""
    return yaml.safe_load(cfg.dump())


def add_defaults(cfg: CfgNode) -> None:
    cfg.SEED = 2023  # negative: a new seed for each run
    _add_model(cfg.MODEL)
    _add_data(cfg)
    _add_solver(cfg.SOLVER)
    _add_test(cfg.TEST)


def _add_model(model: CfgNode) -> None:
    model.META_ARCHITECTURE = "TQDM"  # or IBAFormer, ZeroShotCLIP
    model.DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
    model.WEIGHTS = ""  # a checkpoint to evaluate or to start from
    model.CLASS_NAMES = []  # empty: those of the checkpoint or the data set
    model.PIXEL_MEAN, model.PIXEL_STD = list(CLIP_MEAN), list(CLIP_STD)

    encoder = model.ENCODER = CfgNode()
    encoder.NAME = "vit_base_patch16_clip_quickgelu_224"  # a timm model
    encoder.WEIGHTS = _CLIP  # a Hugging Face id, a folder or a file; empty: random weights
    encoder.JOINT = True  # it shares the text encoder's space; False: a projection is learned
    encoder.IMAGE_SIZE = 512  # the input size that the learned position table is kept at
    encoder.SCALE = 1.0  # enlarges crops and windows for the encoder
    encoder.ALIGN_PATCHES = True  # False only for the authors' checkpoints
    encoder.DROP_PATH = 0.1
    encoder.WIDTH = encoder.DEPTH = encoder.HEADS = 0  # 0: the timm model's own
    encoder.FROZEN = False  # True: only its adapters train, if it has any
    adapters = encoder.ADAPTERS = CfgNode()
    adapters.BLOCKS = 0  # how many of the last blocks get low-rank adapters
    adapters.RANK = 16
    adapters.START = "zero"  # or minor: the weights' smallest singular directions

    text = model.TEXT = CfgNode()
    text.WEIGHTS = _CLIP
    text.WIDTH, text.DEPTH, text.HEADS = 512, 12, 8
    text.QUICK_GELU = True
    text.CONTEXT_LENGTH = 77
    text.PROMPT_LENGTH = 5  # learnable vectors; 0: the template instead
    text.TEMPLATE = "a clean origami of a {}"

    tqdm = model.TQDM = CfgNode()
    tqdm.QUERIES = "text"  # or random
    tqdm.TEXT_TO_PIXEL = True
    tqdm.HEAD = "mask"  # or light (tqdm+), or none: the score map is the prediction (Appendix B)
    tqdm.WIDTH, tqdm.HEADS, tqdm.FFN_WIDTH = 256, 8, 2048
    tqdm.CONTEXT_LAYERS, tqdm.PIXEL_LAYERS, tqdm.DECODER_LAYERS = 3, 6, 9
    tqdm.TEMPERATURE = 0.07  # of the score map

    loss = model.LOSS = CfgNode()
    loss.CLASS_WEIGHT, loss.MASK_WEIGHT, loss.DICE_WEIGHT = 2.0, 5.0, 5.0
    loss.NO_OBJECT_WEIGHT = 0.1
    loss.LANGUAGE_WEIGHT = loss.VISION_LANGUAGE_WEIGHT = loss.VISION_WEIGHT = 1.0
    loss.POINTS = 12544  # sampled per mask
    loss.MATCHING = "fixed"  # or bipartite
    loss.IGNORED_IS_BACKGROUND = False  # True in the published recipes

    ibaformer = model.IBAFORMER = CfgNode()
    ibaformer.VARIANT = "b5"  # b0 to b5
    ibaformer.WEIGHTS = "nvidia/mit-b5"
    ibaformer.ATTENTION = "eiba"  # or miba; self is the SegFormer baseline
    ibaformer.STAGES = [1]  # the encoder stages whose attention is replaced
    ibaformer.BEFORE_DECODER = True
    ibaformer.DROP_PATH = 0.1

    zero_shot = model.ZERO_SHOT = CfgNode()
    zero_shot.GUIDE = encoder.clone()  # the encoder whose patch affinities are used
    zero_shot.TEMPLATES = ["a photo of a {}."]
    zero_shot.SYNONYMS = CfgNode(new_allowed=True)  # a class name: other phrases for it


def _add_data(cfg: CfgNode) -> None:
    cfg.INPUT.FORMAT = "RGB"
    cfg.INPUT.MIN_SIZE_TEST = 0  # Detectron2's predictor leaves resizing to the model
    cfg.INPUT.CROP.ENABLED, cfg.INPUT.CROP.TYPE = True, "absolute"
    cfg.INPUT.CROP.SIZE = [512, 512]  # height, width
    cfg.INPUT.CROP.SINGLE_CATEGORY_MAX_AREA = 0.75
    cfg.INPUT.SCALE_RANGE = [0.5, 2.0]
    cfg.INPUT.RANDOM_FLIP = "horizontal"  # or none
    cfg.INPUT.COLOR_JITTER = True
    cfg.INPUT.RICA_PROBABILITY = 0.0

    cfg.DATASETS.CUSTOM = CfgNode(new_allowed=True)  # your own data sets: see docs/data.md
    cfg.DATASETS.LISTS = CfgNode(new_allowed=True)  # a benchmark's name: a list file of its frames
    cfg.DATASETS.MAPILLARY_MAPPING = "robustnet"  # or rein

    cfg.DATALOADER.NUM_WORKERS = 4  # threads per process
    rare = cfg.DATALOADER.RARE_CLASS = CfgNode()
    rare.ENABLED = True
    rare.TEMPERATURE = 100.0  # 100 draws classes uniformly; DAFormer uses 0.01
    rare.MIN_PIXELS = 3000  # an image stands for a class above this; a crop needs half as many


def _add_solver(solver: CfgNode) -> None:
    solver.IMS_PER_BATCH = 16  # over all devices and accumulation steps
    solver.MAX_ITER = 20000
    solver.BASE_LR = 1e-4
    solver.BACKBONE_MULTIPLIER = 0.1
    solver.MIN_LR, solver.POLY_POWER = 1e-6, 0.9
    solver.WARMUP_ITERS, solver.WARMUP_FACTOR = 1500, 1e-6
    solver.WEIGHT_DECAY = 1e-4
    solver.WEIGHT_DECAY_NORM = 0.0
    solver.WEIGHT_DECAY_EMBED = 1e-4  # tqdm's query and level tables
    solver.AMP.ENABLED = True  # on a CPU, only if it has bf16 units
    solver.ACCUMULATION_STEPS = 1
    solver.GRADIENT_CHECKPOINTING = False
    solver.EMA_DECAY = 0.0  # above 0, a weight average is what is saved and scored
    solver.CHECKPOINT_PERIOD = 2000
    solver.CHECKPOINTS_KEPT = 2  # besides model_final.pth


def _add_test(test: CfgNode) -> None:
    test.SIZE = [2048, 1024]  # long and short side that larger images are reduced to
    test.WINDOW, test.STRIDE = 512, 341
    test.PRECISION = "auto"  # or fp32, bf16, fp16, int8
    test.AUG.ENABLED, test.AUG.FLIP = False, True
    test.AUG.SCALES = [0.5, 0.75, 1.0, 1.25, 1.5, 1.75]
    test.CROSS_SAMPLE_BATCH = 0  # IBAFormer: let this many windows attend to each other
    test.SAVE_PREDICTIONS = False  # in the Cityscapes and ACDC submission format
