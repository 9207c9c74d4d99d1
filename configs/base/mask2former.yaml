# Turns tqdm into its Mask2Former baseline: nothing of the text is left.
MODEL:
  TQDM:
    QUERIES: random
    TEXT_TO_PIXEL: False
    CONTEXT_LAYERS: 0
  LOSS:
    LANGUAGE_WEIGHT: 0.0
    VISION_LANGUAGE_WEIGHT: 0.0
    VISION_WEIGHT: 0.0
