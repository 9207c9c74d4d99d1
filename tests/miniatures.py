"""Each benchmark's native layout in miniature. Every label shows the 19 classes and a void."""

import cv2
import numpy as np
from scipy.io import savemat

from tests.helpers import noise, save

CITYSCAPES = [7, 8, 11, 12, 13, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 31, 32, 33]
SYNTHIA = [3, 4, 2, 21, 5, 7, 15, 9, 6, 16, 1, 10, 17, 8, 18, 19, 20, 12, 11, 22]
MAPILLARY = [41, 15, 17, 6, 3, 47, 48, 50, 30, 29, 27, 19, 22, 55, 61, 54, 58, 57, 52, 65]
TRAIN_IDS = [*range(19), 255]


def stripes(ids, dtype=np.uint8):
    return np.tile(np.repeat(np.array(ids, dtype), 8), (8, 1))


def pair(image, label, ids, palette=False):
    save(image, noise(8, 8 * len(ids)))
    if ids is SYNTHIA:  # 16 bits; OpenCV's order is blue, green (the instance), red (the class)
        red = stripes(ids, np.uint16)
        label.parent.mkdir(parents=True, exist_ok=True)
        cv2.imencode(".png", np.dstack([0 * red, red + 300, red]))[1].tofile(label)
    else:
        save(label, stripes(ids), palette)


def gta5(root, split=""):
    for frame in ("00001", "00002", "00003"):
        pair(
            root / f"images/{split}/{frame}.png",
            root / f"labels/{split}/{frame}.png",
            [*CITYSCAPES, 34],
            True,
        )
    save(root / f"labels/{split}/00001_labelTrainIds.png", stripes(TRAIN_IDS))
    if not split:
        savemat(root / "split.mat", {"trainIds": [[1], [3]], "valIds": [[2]]})


def synthia(root, split=""):
    pair(root / f"RGB/{split}/0000000.png", root / f"GT/LABELS/{split}/0000000.png", SYNTHIA)


def cityscapes(root, images="", labels=""):
    for split in ("train", "val"):
        stem = f"{split}/aachen/aachen_000000_000019"
        label = root / f"{labels}gtFine/{stem}_gtFine_labelIds.png"
        pair(root / f"{images}leftImg8bit/{stem}_leftImg8bit.png", label, [*CITYSCAPES, 4])
        save(root / f"{labels}gtFine/{stem}_gtFine_color.png", noise(8, 160))


def bdd100k(root, images="images/10k", labels="labels/sem_seg/masks", suffix=""):
    for split in ("train", "val"):
        label = root / f"{labels}/{split}/7d06fefd-f7be05a6{suffix}.png"
        pair(root / f"{images}/{split}/7d06fefd-f7be05a6.jpg", label, TRAIN_IDS, split == "val")


def mapillary(root, labels="labels", ids=MAPILLARY):
    for part in ("training", "validation"):
        pair(root / f"{part}/images/k-Ey.jpg", root / f"{part}/{labels}/k-Ey.png", ids, True)
        save(root / f"{part}/v2.0/labels/k-Ey.png", stripes([123] * 20), True)


def acdc(root, flat=False):
    for number, condition in enumerate(("fog", "night", "rain", "snow")):
        for split in ("train", "val"):
            stem = (
                f"{'' if flat else condition}/{split}/GOPR047{number}/GOPR047{number}_frame_000854"
            )
            label = root / f"gt/{stem}_gt_labelTrainIds.png"
            pair(root / f"rgb_anon/{stem}_rgb_anon.png", label, TRAIN_IDS)
            save(root / f"gt/{stem}_gt_invIds.png", stripes([1] * 20))
        save(root / f"rgb_anon/{condition}/val_ref/a/a_frame_1_rgb_ref_anon.png", noise(8, 8))
    save(root / "rgb_anon/fog/test/a/a_frame_2_rgb_anon.png", noise(8, 8))


def everything(root):
    gta5(root / "gta5")
    synthia(root / "synthia/RAND_CITYSCAPES", "train")
    for make in (cityscapes, bdd100k, mapillary, acdc):
        make(root / make.__name__)
