_BASE_: segformer_gta5.yaml
MODEL:
  IBAFORMER:
    ATTENTION: eiba
OUTPUT_DIR: output/ibaformer/eiba_gta5
