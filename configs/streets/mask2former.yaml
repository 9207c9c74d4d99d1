_BASE_: [tqdm_clip_b.yaml, ../base/mask2former.yaml]
OUTPUT_DIR: output/streets/mask2former
