import json
import os

import numpy as np
import pytest
from pycocotools import mask as coco

from tests.helpers import noise, save
from tqdm_seg import UserError
from tqdm_seg.data import scan as scanning
from tqdm_seg.data.custom import custom_dataset
from tqdm_seg.data.labels import LabelEncoding
from tqdm_seg.data.scan import scan

LABELS = np.tile(np.array([0, 1, 2, 255], np.uint8), (6, 2))


def declared(**entry):
    entry = {"IMAGES": "images", "LABELS": "labels", "CLASSES": ["soil", "crop", "weed"]} | entry
    return custom_dataset("field", entry, ())


@pytest.fixture
def field(data_root):
    for name in ("a.1", "b é", "north/c"):
        save(data_root / f"images/{name}.JPG", noise(6, 8))
        save(data_root / f"labels/{name}.PNG", LABELS)
    for stray in (".DS_Store", "._a.1.JPG", "Thumbs.db", "notes.txt"):
        (data_root / "images" / stray).write_text("stray")
    return data_root


def test_names_as_people_save_them(field):
    (field / "labels/b é.PNG").rename(field / "labels/b e\u0301.png")  # as macOS spells it
    result = scan(declared()).require_usable()
    assert [frame.name for frame in result.frames] == ["a.1", "b é", "north/c"]
    assert result.pixels.tolist() == [[12, 12, 12]] * 3


@pytest.mark.parametrize(
    "text",
    [
        "a.1\nnorth/c",
        "\ufeffa.1.JPG\r\n\r\n c.jpg \r\n",
        '# a comment\n"images/a.1.JPG"\nD:\\data\\images\\north\\c.JPG\n',
    ],
)
def test_list_files_as_people_type_them(field, text):
    (field / "list.txt").write_bytes(text.encode())
    frames = scan(declared(LIST="list.txt")).require_usable().frames
    assert [frame.name for frame in frames] == ["a.1", "north/c"]


def test_random_tables_decode_in_every_file_type(tmp_path):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        truth = rng.integers(5, size=(7, 9))
        ids, wide = (
            rng.permutation(255)[:5].astype(np.uint8),
            (300 + rng.permutation(5)).astype(np.uint16),
        )
        colours = rng.integers(256, size=(5, 3), dtype=np.uint8)
        by_colour = tuple(sorted((int.from_bytes(bytes(c)), k) for k, c in enumerate(colours)))
        for encoding, array, palette in (
            (LabelEncoding.of_ids(ids.tolist()), ids[truth], False),
            (LabelEncoding.of_ids(ids.tolist()), ids[truth], True),
            (LabelEncoding.of_ids(ids.tolist()), np.dstack([ids[truth]] * 3), False),
            (LabelEncoding.of_ids(wide.tolist()), wide[truth], False),
            (LabelEncoding(by_colour, by_colour=True), colours[truth], False),
        ):
            assert np.array_equal(encoding.read(save(tmp_path / "x.png", array, palette)), truth)


def truncate(path):
    path.write_bytes(path.read_bytes()[:-30])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda root: save(root / "labels/a.1.PNG", LABELS | 8), r"a.1.PNG holds ids .*: 8, 9, 10"),
        (lambda root: save(root / "labels/a.1.PNG", noise(6, 8)), "a.1.PNG: it holds colours"),
        (lambda root: save(root / "labels/a.1.PNG", LABELS, format="JPEG"), "JPEG blurs"),
        (lambda root: (root / "labels/a.1.PNG").unlink(), "a.1.JPG has no label"),
        (lambda root: (root / "images/a.1.JPG").unlink(), "a.1.PNG has no image"),
        (lambda root: truncate(root / "images/a.1.JPG"), "Cannot read .*a.1.JPG"),
        (lambda root: truncate(root / "labels/a.1.PNG"), "Cannot read .*a.1.PNG"),
        (lambda root: save(root / "images/a.1.png", noise(6, 8)), "have the same name"),
        (lambda root: [path.unlink() for path in root.rglob("*.PNG")], "labels holds no"),
        (lambda root: (root / "images").rename(root / "x"), "images does not exist. Expected"),
    ],
)
def test_problems_name_the_file(field, damage, message):
    damage(field)
    with pytest.raises(UserError, match=message):
        scan(declared()).require_usable()


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"COLOURS": {}}, "unknown key COLOURS. Did you mean 'COLORS'"),
        ({"IDS": {"soil": 1, "crop": [1]}}, "1 is given two meanings"),
        ({"SCORED": ["wed"]}, "Did you mean 'weed'"),
        ({"CLASSES": ["soil", False]}, "quote names"),
        ({"COLORS": {"soil": None}}, "in quotes"),
        ({"FOLD": {"soil": "crop", "crop": "weed"}}, "itself folded"),
    ],
)
def test_mistakes_in_the_declaration(entry, message):
    with pytest.raises(UserError, match=f"DATASETS.CUSTOM.field: .*{message}"):
        declared(**entry)


def test_a_0_255_mask_is_never_scored_silently(field):
    for path in field.rglob("*.PNG"):
        save(path, np.where(LABELS == 0, 0, 255).astype(np.uint8))
    with pytest.raises(UserError, match="IDS: {wall: 0, crack: 255}"):
        scan(declared(CLASSES=["wall", "crack"])).require_usable()
    fixed = scan(declared(CLASSES=["wall", "crack"], IDS={"wall": 0, "crack": 255}))
    assert fixed.require_usable().pixels[0].tolist() == [12, 36]


def test_the_scan_is_cached_and_notices_changes(field, monkeypatch):
    scan(declared())
    examined, examine = [], scanning._examine
    monkeypatch.setattr(scanning, "_examine", lambda f, k: examined.append(f.name) or examine(f, k))
    path = field / "labels/a.1.PNG"
    times = path.stat().st_atime_ns, path.stat().st_mtime_ns
    save(path, np.ones_like(LABELS))
    os.utime(path, ns=times)  # as `cp -p` would
    assert scan(declared()).pixels[0].tolist() == [0, 48, 0]
    assert examined == ["a.1"]
    assert scan(declared(IDS={"soil": [0, 1], "weed": 2})).pixels[1].tolist() == [24, 0, 12]


def test_coco_polygons_and_both_kinds_of_run_lengths(field):
    dot = np.zeros((6, 8), np.uint8, order="F")
    dot[2, 2] = 1
    packed = {"size": [6, 8], "counts": coco.encode(dot)["counts"].decode()}
    outlines = [
        (9, packed),
        (5, [[1, 1, 5, 1, 5, 4, 1, 4]]),
        (9, {"size": [6, 8], "counts": [47, 1]}),
    ]
    contents = {
        "images": [{"id": 3, "file_name": "north/c.JPG", "height": 6, "width": 8}],
        "categories": [{"id": 9, "name": "weed"}, {"id": 5, "name": "crop"}],
        "annotations": [{"image_id": 3, "category_id": c, "segmentation": s} for c, s in outlines],
    }
    (field / "coco.json").write_text(json.dumps(contents))
    for entry, background in (({}, 255), ({"BACKGROUND": "soil"}, 0)):
        expected = np.full((6, 8), background)
        expected[1:4, 1:5] = 1
        expected[2, 2] = expected[5, 7] = 2
        (frame,) = scan(declared(LABELS="coco.json", **entry)).require_usable().frames
        assert np.array_equal(frame.read_labels(), expected)
    with pytest.raises(UserError, match="neither CLASSES nor IGNORE: weed"):
        scan(declared(LABELS="coco.json", CLASSES=["crop"]))
