# The released recipe. The model's sizes, the schedule and the augmentations are the defaults.
MODEL:
  LOSS:
    IGNORED_IS_BACKGROUND: True
DATASETS:
  TRAIN: [gta5_train]
  TEST: [cityscapes_dg_val, bdd100k_val, mapillary_val]
SOLVER:
  BASE_LR: 1.0e-5
OUTPUT_DIR: output/tqdm/clip_b_gta5
