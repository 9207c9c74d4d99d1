_BASE_: encoder_only_text.yaml
MODEL:
  TQDM:
    QUERIES: random
OUTPUT_DIR: output/streets/encoder_only_random
