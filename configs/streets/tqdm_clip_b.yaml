# The released model and losses. The head starts from scratch and has only 400 steps, so it gets
# twice the released rate; the encoder keeps its 1e-5.
_BASE_: base.yaml
MODEL:
  LOSS:
    IGNORED_IS_BACKGROUND: True
SOLVER:
  BASE_LR: 2.0e-4
  BACKBONE_MULTIPLIER: 0.05
OUTPUT_DIR: output/streets/tqdm_clip_b
