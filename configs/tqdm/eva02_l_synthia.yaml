_BASE_: eva02_l_gta5.yaml
DATASETS:
  TRAIN: [synthia_train]
OUTPUT_DIR: output/tqdm/eva02_l_synthia
