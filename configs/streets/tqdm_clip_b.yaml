_BASE_: base.yaml
MODEL:
  ENCODER:
    IMAGE_SIZE: 256
OUTPUT_DIR: output/streets/tqdm_clip_b
