_BASE_: miba_gta5.yaml
DATASETS:
  TRAIN: [synthia_train]
OUTPUT_DIR: output/ibaformer/miba_synthia
