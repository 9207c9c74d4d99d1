import numpy as np
import pytest
from detectron2.data import DatasetCatalog, MetadataCatalog

from tests import miniatures as mini
from tests.helpers import noise, save
from tqdm_seg import UserError
from tqdm_seg.config import default_config
from tqdm_seg.data.benchmarks import benchmark
from tqdm_seg.data.catalog import register_datasets
from tqdm_seg.data.scan import scan

OLD_BDD = {"images": "seg/images", "labels": "seg/labels", "suffix": "_train_id"}


@pytest.mark.parametrize(
    ("name", "make", "count"),
    [
        ("gta5_train", mini.gta5, 2),
        ("gta5_val", mini.gta5, 1),
        ("gta5_all", mini.gta5, 3),
        ("gta5_val", lambda root: mini.gta5(root, "valid/01"), 3),
        ("gta5_all", lambda root: [mini.gta5(root, split) for split in ("train", "valid")], 6),
        ("synthia_all", lambda root: mini.synthia(root / "RAND_CITYSCAPES"), 1),
        ("synthia_val", lambda root: mini.synthia(root, "val"), 1),
        ("cityscapes_dg_train", mini.cityscapes, 1),
        (
            "cityscapes_dg_val",
            lambda r: mini.cityscapes(r, "leftImg8bit_trainvaltest/", "gtFine_trainvaltest/"),
            1,
        ),
        ("bdd100k_val", mini.bdd100k, 1),
        ("bdd100k_train", lambda root: mini.bdd100k(root, **OLD_BDD), 1),
        ("bdd100k_val", lambda root: mini.bdd100k(root, "images", "labels", "_train_id"), 1),
        ("mapillary_train", mini.mapillary, 1),
        ("mapillary_val", lambda root: mini.mapillary(root, "v1.2/labels"), 1),
        ("acdc_val", mini.acdc, 4),
        ("acdc_val", lambda root: mini.acdc(root, flat=True), 4),
        ("acdc_night_val", mini.acdc, 1),
    ],
)
def test_layouts_decode_to_train_ids_and_stay_untouched(data_root, name, make, count):
    make(data_root / name.split("_")[0])
    before = sorted(data_root.rglob("*"))
    register_datasets(default_config())
    records = DatasetCatalog.get(name)
    assert len(records) == count
    for record in records:
        assert np.array_equal(record["frame"].read_labels(), mini.stripes(mini.TRAIN_IDS))
    assert MetadataCatalog.get(name).stuff_classes[6] == "traffic light"
    assert sorted(data_root.rglob("*")) == before


def test_the_two_mapillary_mappings(data_root):
    mini.mapillary(data_root / "mapillary", ids=[7, 9, 44, 49, 41, 13])
    for mapping, ids in (("robustnet", [255] * 4 + [0, 0]), ("rein", [0, 1, 5, 7, 255, 0])):
        frame = scan(benchmark("mapillary_val", mapillary_mapping=mapping)).frames[0]
        assert np.array_equal(frame.read_labels(), mini.stripes(ids))


def test_frames_of_another_size_are_skipped_and_named(data_root):
    mini.gta5(data_root / "gta5")
    save(data_root / "gta5/images/00003.png", noise(9, 160))
    result = scan(benchmark("gta5_train")).require_usable()
    assert [frame.name for frame in result.frames] == ["00001"]
    assert len(result.skipped) == 1 and "00003.png is 160x9" in result.skipped[0]


def test_a_missing_folder_or_split_says_what_is_expected(data_root):
    with pytest.raises(UserError, match="Expected .*cityscapes/leftImg8bit/val"):
        scan(benchmark("cityscapes_dg_val"))
    mini.gta5(data_root / "gta5")
    mini.synthia(data_root / "synthia")
    (data_root / "gta5/split.mat").unlink()
    for name, hint in (("gta5_train", "read_mapping.zip"), ("synthia_train", "RobustNet")):
        with pytest.raises(UserError, match=hint):
            scan(benchmark(name))
    (data_root / "mine.txt").write_text("00002.png\n")
    assert [f.name for f in scan(benchmark("gta5_train", list_file="mine.txt")).frames] == ["00002"]
