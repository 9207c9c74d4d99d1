# Turns tqdm into tqdm+: docs/plus.md. A frozen DINOv2 with adapters, and the light head.
MODEL:
  PIXEL_MEAN: [123.675, 116.28, 103.53]
  PIXEL_STD: [58.395, 57.12, 57.375]
  ENCODER:
    NAME: vit_base_patch14_dinov2
    WEIGHTS: timm/vit_base_patch14_dinov2.lvd142m
    JOINT: False
    IMAGE_SIZE: 518
    DROP_PATH: 0.0
    FROZEN: True
    ADAPTERS:
      BLOCKS: 4
  TEXT:
    PROMPT_LENGTH: 0
    TEMPLATE: "a photo of a {}."
  TQDM:
    HEAD: light
    WIDTH: 128
    CONTEXT_LAYERS: 0
  LOSS:
    MASK_WEIGHT: 1.0
    DICE_WEIGHT: 3.0
    LANGUAGE_WEIGHT: 0.0
    VISION_LANGUAGE_WEIGHT: 0.0
    VISION_WEIGHT: 0.0
INPUT:
  SCALE_RANGE: [0.75, 2.0]
SOLVER:
  BASE_LR: 1.0e-3
  BACKBONE_MULTIPLIER: 1.0
  WEIGHT_DECAY: 0.05
