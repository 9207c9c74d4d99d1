import json
import tracemalloc

import numpy as np
import pytest
import torch
from PIL import Image

from tests import miniatures as mini
from tests.helpers import noise, save, tiny_config
from tqdm_seg.classes import STREET_CLASSES
from tqdm_seg.data.benchmarks import benchmark
from tqdm_seg.data.custom import custom_dataset
from tqdm_seg.data.scan import scan
from tqdm_seg.evaluation.confusion import confusion_matrix, fold_matrix, summarize
from tqdm_seg.evaluation.evaluator import SegmentationEvaluator
from tqdm_seg.evaluation.published import published_miou
from tqdm_seg.evaluation.report import format_table, write_reports
from tqdm_seg.evaluation.targets import evaluate_targets


class FixedPredictor:
    """Predicts the same label map for every image."""

    precision, window_batch = "fp32", None

    def __init__(self, labels, classes):
        self.network = self
        self.scores = torch.eye(classes)[torch.from_numpy(labels).long()].permute(2, 0, 1)

    def __call__(self, image, protocol):
        return self.scores


def score(dataset, labels, sources, **settings):
    cfg = tiny_config("demo", **settings)
    cfg.MODEL.CLASS_NAMES = list(dataset.class_names)
    model = {"architecture": "TQDM", "encoder": "e", "sources": sources}
    predictor = FixedPredictor(labels, len(dataset.class_names))
    return evaluate_targets(cfg, predictor, [scan(dataset).require_usable()], model)


def test_confusion_matrix_equals_a_loop():
    for seed, classes in enumerate([1, 2, 19, 254, 255]):
        rng = np.random.default_rng(seed)
        truth = rng.choice([*range(classes), 255], (30, 40)).astype(np.uint8)
        predicted = rng.integers(classes, size=(30, 40), dtype=np.uint8)
        expected = np.zeros((256, classes), int)
        np.add.at(expected, (truth, predicted), 1)
        assert np.array_equal(confusion_matrix(truth, predicted, classes), expected[:classes])


def test_the_mean_covers_scored_classes_with_a_union():
    names, matrix = list("abcd"), np.array([[6, 2, 0, 0], [0, 0, 0, 0], [0, 0, 2, 0], [0, 0, 0, 0]])
    assert summarize(matrix, names) == {
        "mIoU": 175 / 3,
        "accuracy": 80,
        "IoU": {"a": 75, "b": 0, "c": 100, "d": None},
    }
    assert summarize(matrix, names, ["a", "c"])["mIoU"] == 87.5
    assert summarize(fold_matrix(matrix, names, {"b": "a"}), names)["mIoU"] == 100


def test_scores_and_submissions_agree_with_the_official_evaluator(data_root, tmp_path):
    official = pytest.importorskip("cityscapesscripts.evaluation.evalPixelLevelSemanticLabeling")
    rng, truths = np.random.default_rng(0), []
    for index in range(3):
        stem = f"val/ulm/ulm_00000{index}_000019"
        ids = rng.choice([i for i in range(34) if i not in (31, 32)], (40, 60)).astype(np.uint8)
        save(data_root / f"cityscapes/leftImg8bit/{stem}_leftImg8bit.png", noise(40, 60))
        truths.append(str(save(data_root / f"cityscapes/gtFine/{stem}_gtFine_labelIds.png", ids)))
    predicted = rng.choice([*range(16), 17, 18], (40, 60))  # train is nowhere, motorcycle only here
    settings = {"OUTPUT_DIR": tmp_path, "TEST__SAVE_PREDICTIONS": True}
    ours = score(benchmark("cityscapes_dg_val"), predicted, [], **settings)

    args = official.args
    args.evalInstLevelScore, args.quiet, args.JSONOutput = False, True, False
    args.predictionPath = str(tmp_path / "predictions/cityscapes_dg_val")
    files = [official.getPrediction(args, truth) for truth in truths]
    theirs = official.evaluateImgLists(files, truths, args)
    assert ours["mean_mIoU"] == pytest.approx(100 * theirs["averageScoreClasses"])
    for name, iou in ours["datasets"]["cityscapes_dg_val"]["IoU"].items():
        expected = pytest.approx(100 * theirs["classScores"][name], nan_ok=True)
        assert (np.nan if iou is None else iou) == expected


def test_synthia_models_get_a_labelled_16_class_score(data_root, tmp_path):
    mini.acdc(data_root / "acdc")
    confused = np.array([{9: 14, 14: 16, 16: 9}.get(label, label) for label in [*range(19), 0]])
    settings = {"OUTPUT_DIR": tmp_path, "TEST__SAVE_PREDICTIONS": True}
    results = score(benchmark("acdc_val"), mini.stripes(confused), ["synthia_train"], **settings)
    assert results["mean_mIoU_16"] == 100 and results["mean_mIoU"] == pytest.approx(1600 / 19)
    assert "mIoU, 16 classes" in format_table(results)
    assert "mean_mIoU_16" not in score(benchmark("acdc_val"), mini.stripes(confused), ["gta5_all"])
    written = sorted(tmp_path.glob("predictions/acdc_val/labelTrainIds/**/*_rgb_anon.png"))
    assert len(written) == 4 and np.array_equal(Image.open(written[0]), mini.stripes(confused))


def test_names_stay_text_in_the_report(data_root, tmp_path):
    labels = np.eye(4, dtype=np.uint8)
    for folder, array in (("i", noise(4, 4)), ("l", labels)):
        save(data_root / folder / '"><b>.png', array)
    entry = {"IMAGES": "i", "LABELS": "l", "CLASSES": ["<script>", "R&D"]}
    write_reports(score(custom_dataset("<u>", entry, ()), labels, ["<i>"]), tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert not any(tag in page for tag in ("<script>", "<b>", "<u>", "<i>", "http"))
    assert "&lt;script&gt;" in page and "data:image/jpeg" in page
    assert json.loads((tmp_path / "results.json").read_text())["datasets"]["<u>"]["mIoU"] == 100


def test_published_figures_need_the_published_protocol():
    model = {
        "architecture": "TQDM",
        "encoder": "eva02_large_patch14_clip_336",
        "sources": ["gta5_train"],
    }
    protocol = {"images": 2000, "skipped": [], "window": 512, "stride": 341, "scales": (1.0,)}
    protocol |= {"flip": False, "label_mapping": "robustnet"}
    assert published_miou(model, "mapillary_val", protocol) == 70.10
    for change in ({"flip": True}, {"images": 20}, {"window": 1024}, {"label_mapping": "rein"}):
        assert published_miou(model, "mapillary_val", protocol | change) is None
    assert published_miou(model | {"sources": ["gta5_all"]}, "mapillary_val", protocol) is None


def test_memory_is_flat_from_200_to_2000_images(data_root):
    mini.cityscapes(data_root / "cityscapes")
    dataset = benchmark("cityscapes_dg_val")
    evaluator, record = SegmentationEvaluator(dataset), scan(dataset).frames[0].as_dict()
    used = []
    tracemalloc.start()
    for count in (200, 1800):
        for _ in range(count):
            evaluator.process([record], [{"sem_seg": torch.rand(len(STREET_CLASSES), 8, 160)}])
        used.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert evaluator.evaluate()["images"] == 2000
    assert used[1] - used[0] < 200_000  # keeping the predictions would take 2 MB
