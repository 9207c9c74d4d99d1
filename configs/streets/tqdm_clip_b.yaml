# The released model. In only 400 steps the encoder is what holds it back, so the encoder gets
# three times the released rate, and the one loss that reaches it directly gets more weight.
_BASE_: base.yaml
MODEL:
  LOSS:
    IGNORED_IS_BACKGROUND: True
    VISION_LANGUAGE_WEIGHT: 10.0
SOLVER:
  BASE_LR: 2.0e-4
  BACKBONE_MULTIPLIER: 0.15
OUTPUT_DIR: output/streets/tqdm_clip_b
