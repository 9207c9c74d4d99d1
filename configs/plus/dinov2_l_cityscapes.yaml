# Not yet trained at this scale.
_BASE_: dinov2_l_gta5.yaml
DATASETS:
  TRAIN: [cityscapes_dg_train]
  TEST: [bdd100k_val, mapillary_val, acdc_val]
OUTPUT_DIR: output/plus/dinov2_l_cityscapes
