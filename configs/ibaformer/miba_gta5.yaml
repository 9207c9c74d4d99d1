_BASE_: segformer_gta5.yaml
MODEL:
  IBAFORMER:
    ATTENTION: miba
OUTPUT_DIR: output/ibaformer/miba_gta5
