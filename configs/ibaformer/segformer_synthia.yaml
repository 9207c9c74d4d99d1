_BASE_: segformer_gta5.yaml
DATASETS:
  TRAIN: [synthia_train]
OUTPUT_DIR: output/ibaformer/segformer_synthia
