import json

import numpy as np
import pytest
import torch
from PIL import Image

from tests.helpers import run, save, tiny_network
from tqdm_seg import UserError
from tqdm_seg.analysis import probes
from tqdm_seg.analysis.figures import iou_differences
from tqdm_seg.analysis.precision_recall import PrecisionRecall, average_precision
from tqdm_seg.inference.predictor import Predictor, Protocol


def test_average_precision_worked_by_hand():
    counts = PrecisionRecall(2)
    counts.add(0, np.array([1.0, 0.8, 0.7, 0.1, 0.9]), np.array([0, 1, 0, 1, 255]))
    assert average_precision(*counts.curve(0)) == pytest.approx((1 + 2 / 3) / 2)
    assert counts.curve(1) is None


def test_a_pixel_is_most_coherent_with_its_own_place(scene):
    network, protocol = tiny_network("tqdm/clip_b_gta5")[1], Protocol(window=96, size=None)
    image = scene[:96, :96].copy()
    probe = probes.coherence_probe(network, image, (76, 20), protocol)
    for cosines in Predictor(probe, torch.device("cpu"), "fp32")(image, protocol):
        row, column = divmod(int(cosines.argmax()), 96)
        assert abs(row - 20) <= 1 and abs(column - 76) <= 1


def test_iou_differences_cover_what_both_runs_scored():
    first, second = (
        {"datasets": {"x": {"IoU": {"a": a, "b": b}}}} for a, b in ((10, None), (14, 5))
    )
    assert iou_differences(first, second) == {"x": {"a": 4}}


def test_a_model_without_text_says_so():
    for make in (probes.similarity_probe, probes.proposal_probe):
        with pytest.raises(UserError):
            make(tiny_network("ibaformer/eiba_gta5")[1])


def test_every_figure_is_drawn(trained_run, weights, scene, tmp_path):
    model, image = ("--weights", weights), ("--input", save(tmp_path / "$a_^$.png", scene))
    for name, *flags in (
        ("similarity", *model, *image, "--show", "car", "sky"),
        ("proposals", *model, *image),
        ("precision-recall", *model, "--dataset", "generated_fog"),
        ("coherence", *model, *image, "--pixel", 3, 100),
        ("iou-diff", trained_run, trained_run / "results.json"),
    ):
        assert run("analyze", name, *flags, "--output", tmp_path) == 0
        assert np.asarray(Image.open(tmp_path / f"{name}.png")).std() > 10
    assert len(json.loads((tmp_path / "average_precision.json").read_text())) == 7
