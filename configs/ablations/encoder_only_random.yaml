# Appendix B, random queries.
_BASE_: encoder_only_text.yaml
MODEL:
  TQDM:
    QUERIES: random
OUTPUT_DIR: output/ablations/encoder_only_random
