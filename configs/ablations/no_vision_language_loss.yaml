# Table 2b, row 2.
_BASE_: ../tqdm/eva02_l_gta5.yaml
MODEL:
  LOSS:
    VISION_LANGUAGE_WEIGHT: 0.0
OUTPUT_DIR: output/ablations/no_vision_language_loss
