_BASE_: [base.yaml, ../zero_shot.yaml]
OUTPUT_DIR: output/streets/zero_shot
