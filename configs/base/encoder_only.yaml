# Turns tqdm into the model of Appendix B: an encoder and queries, trained on Eq. 6 alone.
MODEL:
  TQDM:
    HEAD: none
    CONTEXT_LAYERS: 0
  LOSS:
    LANGUAGE_WEIGHT: 0.0
    VISION_WEIGHT: 0.0
