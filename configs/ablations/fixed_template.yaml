# Table 2d, row 1.
_BASE_: ../tqdm/eva02_l_gta5.yaml
MODEL:
  TEXT:
    PROMPT_LENGTH: 0
OUTPUT_DIR: output/ablations/fixed_template
