# What demo.py and Segmenter.zero_shot use when there are no weights.
MODEL:
  META_ARCHITECTURE: ZeroShotCLIP
  ENCODER:
    IMAGE_SIZE: 448
  ZERO_SHOT:
    GUIDE:
      NAME: vit_small_patch14_dinov2
      WEIGHTS: timm/vit_small_patch14_dinov2.lvd142m
      JOINT: False
      IMAGE_SIZE: 448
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
  WINDOW: 448
  STRIDE: 336
OUTPUT_DIR: output/zero_shot
