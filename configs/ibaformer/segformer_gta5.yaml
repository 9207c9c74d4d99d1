# IBAFormer's baseline: SegFormer MiT-B5 with rare class sampling and RICA.
# docs/ibaformer.md says which values are the paper's, and which are our choice.
MODEL:
  META_ARCHITECTURE: IBAFormer
  PIXEL_MEAN: [123.675, 116.28, 103.53]
  PIXEL_STD: [58.395, 57.12, 57.375]
  IBAFORMER:
    ATTENTION: self
DATASETS:
  TRAIN: [gta5_train]
  TEST: [cityscapes_dg_val, bdd100k_val, mapillary_val]
INPUT:
  CROP:
    SIZE: [768, 768]
  RICA_PROBABILITY: 0.5
DATALOADER:
  RARE_CLASS:
    TEMPERATURE: 0.01
SOLVER:
  IMS_PER_BATCH: 8  # attention mixes the 4 samples on each of two GPUs; on one, accumulate 2 steps
  MAX_ITER: 48000
  POLY_POWER: 1.0
  MIN_LR: 0.0
  WEIGHT_DECAY: 0.01
TEST:
  WINDOW: 768
  STRIDE: 512
OUTPUT_DIR: output/ibaformer/segformer_gta5
