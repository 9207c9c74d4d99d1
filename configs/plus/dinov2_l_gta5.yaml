# Not yet trained at this scale, so its rates and sizes are untuned.
_BASE_: ../base/plus.yaml
MODEL:
  ENCODER:
    NAME: vit_large_patch14_dinov2
    WEIGHTS: timm/vit_large_patch14_dinov2.lvd142m
    SCALE: 1.15  # 42 patches across a 512-pixel crop
    ADAPTERS:
      BLOCKS: 16
  TQDM:
    WIDTH: 256
DATASETS:
  TRAIN: [gta5_train]
  TEST: [cityscapes_dg_val, bdd100k_val, mapillary_val]
SOLVER:
  IMS_PER_BATCH: 4
  MAX_ITER: 20000
  WARMUP_ITERS: 500
  BASE_LR: 2.0e-4
  EMA_DECAY: 0.999
OUTPUT_DIR: output/plus/dinov2_l_gta5
