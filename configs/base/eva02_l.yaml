# EVA02-CLIP L/14 in place of the default CLIP ViT-B/16.
MODEL:
  ENCODER:
    NAME: eva02_large_patch14_clip_336
    WEIGHTS: timm/eva02_large_patch14_clip_336.merged2b_s6b_b61k
    IMAGE_SIZE: 504
    DROP_PATH: 0.0
  TEXT:
    WEIGHTS: timm/eva02_large_patch14_clip_336.merged2b_s6b_b61k
    WIDTH: 768
    HEADS: 12
    QUICK_GELU: False
    PROMPT_LENGTH: 8
