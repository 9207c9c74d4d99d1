_BASE_: clip_b_gta5.yaml
DATASETS:
  TRAIN: [cityscapes_dg_train]
  TEST: [bdd100k_val, mapillary_val]
SOLVER:
  BASE_LR: 1.0e-4
  WEIGHT_DECAY: 1.0e-5
  WEIGHT_DECAY_EMBED: 0.0
OUTPUT_DIR: output/tqdm/clip_b_cityscapes
