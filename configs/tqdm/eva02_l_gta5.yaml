_BASE_: [clip_b_gta5.yaml, ../base/eva02_l.yaml]
OUTPUT_DIR: output/tqdm/eva02_l_gta5
