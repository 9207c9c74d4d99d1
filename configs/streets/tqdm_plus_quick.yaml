# tqdm+ without adapters, so that no gradient passes through the encoder.
_BASE_: tqdm_plus.yaml
MODEL:
  ENCODER:
    ADAPTERS:
      BLOCKS: 0
SOLVER:
  MAX_ITER: 300
OUTPUT_DIR: output/streets/tqdm_plus_quick
