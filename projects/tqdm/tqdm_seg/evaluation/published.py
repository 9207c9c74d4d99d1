"""The papers' figures, shown beside ours only where the protocol is theirs."""

from typing import Any

_TARGETS = ("cityscapes_dg_val", "bdd100k_val", "mapillary_val")
_IMAGES = dict(zip(_TARGETS, (500, 1000, 2000), strict=True))
_CLIP, _EVA = "vit_base_patch16_clip_quickgelu_224", "eva02_large_patch14_clip_336"
# (encoder, source): mIoU on each target, from Tables 1 and S1 of the tqdm paper. Its Cityscapes
# rows are marked as 1024-pixel runs, and IBAFormer's test protocol is unknown, so neither is here.
_TQDM = {
    (_CLIP, "gta5_train"): (57.50, 47.66, 59.76),
    (_EVA, "gta5_train"): (68.88, 59.18, 70.10),
    (_EVA, "synthia_train"): (57.99, 52.43, 54.87),
}
_PROTOCOL = {"window": 512, "stride": 341, "scales": (1.0,), "flip": False}


def published_miou(model: dict[str, Any], target: str, protocol: dict[str, Any]) -> float | None:
    figures = _TQDM.get((model["encoder"], "+".join(model["sources"])))
    if figures is None or target not in _TARGETS or model["architecture"] != "TQDM":
        return None
    is_whole = protocol["images"] + len(protocol["skipped"]) == _IMAGES[target]
    is_same = all(protocol[key] == value for key, value in _PROTOCOL.items())
    if is_whole and is_same and "rein" not in protocol["label_mapping"]:
        return figures[_TARGETS.index(target)]
    return None
