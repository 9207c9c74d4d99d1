_BASE_: eiba_gta5.yaml
DATASETS:
  TRAIN: [synthia_train]
OUTPUT_DIR: output/ibaformer/eiba_synthia
