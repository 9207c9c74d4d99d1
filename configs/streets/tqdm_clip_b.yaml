# The released model, losses and rates.
_BASE_: base.yaml
MODEL:
  ENCODER:
    IMAGE_SIZE: 256
  LOSS:
    IGNORED_IS_BACKGROUND: True
OUTPUT_DIR: output/streets/tqdm_clip_b
