# Table 2b, row 1.
_BASE_: ../tqdm/eva02_l_gta5.yaml
MODEL:
  LOSS:
    LANGUAGE_WEIGHT: 0.0
OUTPUT_DIR: output/ablations/no_language_loss
