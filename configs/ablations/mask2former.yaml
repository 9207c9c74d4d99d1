# Table 2a, row 1.
_BASE_: [../tqdm/eva02_l_gta5.yaml, ../base/mask2former.yaml]
OUTPUT_DIR: output/ablations/mask2former
