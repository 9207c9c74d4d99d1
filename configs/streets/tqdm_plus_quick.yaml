# tqdm+ on a coarser grid and without adapters, so that no gradient passes through the encoder.
_BASE_: tqdm_plus.yaml
MODEL:
  ENCODER:
    SCALE: 1.3125
    ADAPTERS:
      BLOCKS: 0
OUTPUT_DIR: output/streets/tqdm_plus_quick
