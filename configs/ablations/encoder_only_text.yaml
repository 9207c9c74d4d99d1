# Appendix B, textual queries.
_BASE_: [../tqdm/clip_b_gta5.yaml, ../base/encoder_only.yaml]
SOLVER:
  BASE_LR: 1.0e-4
  MAX_ITER: 5000
OUTPUT_DIR: output/ablations/encoder_only_text
