# `make demo`: tqdm from the real CLIP weights, with a light head, on generated street scenes.
MODEL:
  ENCODER:
    IMAGE_SIZE: 192
  TQDM:
    WIDTH: 128
    HEADS: 4
    FFN_WIDTH: 512
    CONTEXT_LAYERS: 1
    PIXEL_LAYERS: 2
    DECODER_LAYERS: 3
  LOSS:
    POINTS: 2048
DATASETS:
  TRAIN: [generated_day]
  TEST: [generated_night, generated_fog, generated_sketch]
INPUT:
  CROP:
    SIZE: [192, 192]
  SCALE_RANGE: [1.0, 1.4]
  RICA_PROBABILITY: 0.5
DATALOADER:
  NUM_WORKERS: 1
  RARE_CLASS:
    MIN_PIXELS: 400
SOLVER:
  IMS_PER_BATCH: 2
  MAX_ITER: 140
  BASE_LR: 1.0e-3
  BACKBONE_MULTIPLIER: 0.01
  WARMUP_ITERS: 10
TEST:
  WINDOW: 192
  STRIDE: 128
OUTPUT_DIR: output/demo
