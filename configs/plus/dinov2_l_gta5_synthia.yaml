# Not yet trained at this scale.
_BASE_: dinov2_l_gta5.yaml
DATASETS:
  TRAIN: [gta5_train, synthia_train]
OUTPUT_DIR: output/plus/dinov2_l_gta5_synthia
