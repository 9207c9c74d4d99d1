_BASE_: [base.yaml, ../base/plus.yaml]
MODEL:
  ENCODER:
    SCALE: 1.75  # one 14-pixel patch for 8 pixels of these small images
TEST:
  STRIDE: 224
OUTPUT_DIR: output/streets/tqdm_plus
