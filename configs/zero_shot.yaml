# What demo.py and Segmenter.zero_shot use when there are no weights.
MODEL:
  META_ARCHITECTURE: ZeroShotCLIP
  ENCODER:
    IMAGE_SIZE: 336
  ZERO_SHOT:
    GUIDE:
      NAME: vit_base_patch14_reg4_dinov2
      WEIGHTS: timm/vit_base_patch14_reg4_dinov2.lvd142m
      JOINT: False
      IMAGE_SIZE: 336
    TEMPLATES: ["a photo of a {}.", "a bad photo of the {}.", "a photo of the large {}.",
                "a photo of the small {}.", "there is a {} in the scene."]
    SYNONYMS:
      road: [asphalt road, road marking]
      sidewalk: [curb, footpath]
      building: [house, facade, shop front]
      wall: [garden wall]
      fence: [railing]
      pole: [lamp post, signpost]
      traffic sign: [road sign]
      vegetation: [tree, bush, hedge]
      terrain: [grass, soil]
      sky: [cloud]
      person: [pedestrian]
      rider: [cyclist, motorcyclist]
      car: [van]
      train: [tram]
TEST:
  SIZE: [2048, 448]
  WINDOW: 336
  STRIDE: 224
OUTPUT_DIR: output/zero_shot
