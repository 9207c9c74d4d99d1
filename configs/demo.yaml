OUTPUT_DIR: output/demo
