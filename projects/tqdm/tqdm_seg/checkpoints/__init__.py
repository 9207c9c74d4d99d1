"""Weight files: ours, the authors', and the pretrained encoders'."""
