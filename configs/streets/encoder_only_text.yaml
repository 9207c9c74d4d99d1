_BASE_: [tqdm_clip_b.yaml, ../base/encoder_only.yaml]
OUTPUT_DIR: output/streets/encoder_only_text
