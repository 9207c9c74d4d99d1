# Table 2b, row 3.
_BASE_: ../tqdm/eva02_l_gta5.yaml
MODEL:
  LOSS:
    VISION_WEIGHT: 0.0
OUTPUT_DIR: output/ablations/no_vision_loss
