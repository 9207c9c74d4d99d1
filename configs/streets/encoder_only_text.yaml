_BASE_: [base.yaml, ../base/encoder_only.yaml]
OUTPUT_DIR: output/streets/encoder_only_text
