# Table 2c, row 1.
_BASE_: ../tqdm/eva02_l_gta5.yaml
MODEL:
  LOSS:
    MATCHING: bipartite
OUTPUT_DIR: output/ablations/bipartite_matching
