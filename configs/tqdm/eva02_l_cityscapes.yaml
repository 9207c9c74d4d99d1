_BASE_: [clip_b_cityscapes.yaml, ../base/eva02_l.yaml]
OUTPUT_DIR: output/tqdm/eva02_l_cityscapes
