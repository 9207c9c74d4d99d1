# Table 2a, row 2.
_BASE_: ../tqdm/eva02_l_gta5.yaml
MODEL:
  TQDM:
    TEXT_TO_PIXEL: False
OUTPUT_DIR: output/ablations/text_queries_only
