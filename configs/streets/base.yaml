# A small real benchmark that trains on a CPU: docs/streets.md describes its files.
MODEL:
  ENCODER:
    IMAGE_SIZE: 256
DATASETS:
  TRAIN: [idda_train]
  TEST: [kitti, camvid_day, camvid_dusk]
  CUSTOM:
    idda_train: &idda
      IMAGES: idda/images
      LABELS: idda/labels
      LIST: idda/train.txt
      IDS: {road: [7, 6], sidewalk: 8, building: 1, wall: 11, fence: 2, pole: 5, traffic light: 13,
            traffic sign: 12, vegetation: 9, terrain: 19, sky: 20, person: 4, rider: 18, car: 10,
            motorcycle: 17, bicycle: 16}
      IGNORE: [0, 3, 14, 15, 21, 22, 23]
    idda_val:
      <<: *idda
      LIST: idda/val.txt
    kitti:
      IMAGES: kitti/training/image_2
      LABELS: kitti/training/semantic_rgb
      COLORS: {road: "#804080", sidewalk: "#f423e8", building: "#464646", wall: "#66669c",
               fence: "#be9999", pole: "#999999", traffic light: "#faaa1e", traffic sign: "#dcdc00",
               vegetation: "#6b8e23", terrain: "#98fb98", sky: "#4682b4", person: "#dc143c",
               rider: "#ff0000", car: "#00008e", motorcycle: "#0000e6", bicycle: "#770b20"}
      # Truck, bus and train, which the source lacks; then Cityscapes' unscored classes.
      IGNORE: ["#000046", "#003c64", "#005064", "#000000", "#6f4a00", "#510051", "#faaaa0",
               "#e6968c", "#b4a5b4", "#966464", "#96785a", "#00005a", "#00006e"]
      SCORED: [road, sidewalk, building, wall, fence, pole, traffic light, traffic sign, vegetation,
               terrain, sky, person, rider, car, bicycle]
    camvid_day: &camvid
      IMAGES: camvid/day
      LABELS: camvid/dayannot
      IDS: {sky: 0, building: 1, pole: 2, road: 3, sidewalk: 4, vegetation: 5, traffic sign: 6,
            fence: 7, car: 8, person: 9, rider: 10}
      IGNORE: [11]
      FOLD: {wall: building, traffic light: traffic sign, terrain: vegetation, truck: car, bus: car,
             motorcycle: rider, bicycle: rider}
      SCORED: [road, sidewalk, building, fence, pole, traffic sign, vegetation, sky, person, rider,
               car]
    camvid_dusk:
      <<: *camvid
      IMAGES: camvid/dusk
      LABELS: camvid/duskannot
INPUT:
  CROP:
    SIZE: [256, 256]
DATALOADER:
  NUM_WORKERS: 1
  RARE_CLASS:
    MIN_PIXELS: 400
SOLVER:
  IMS_PER_BATCH: 2
  MAX_ITER: 400
  WARMUP_ITERS: 30
TEST:
  WINDOW: 256
  STRIDE: 171
