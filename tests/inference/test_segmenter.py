import dataclasses

import numpy as np
import pytest
import torch
from detectron2.config import get_cfg
from detectron2.data import MetadataCatalog
from detectron2.engine import DefaultPredictor
from detectron2.utils.visualizer import Visualizer
from PIL import Image

from tests.helpers import noise, save, tiny_network
from tqdm_seg import Segmenter, UserError, add_tqdm_config
from tqdm_seg.data.generated import draw_scene


def test_paths_pillow_images_arrays_and_lists_agree(segmenter, scene, tmp_path):
    path = save(tmp_path / "scene.png", scene)
    results = segmenter([path, str(path), Image.open(path), scene])
    assert len(np.unique(results[0].labels)) > 1
    for result in results:  # only the last one still has its scores; the others compute them anew
        assert result.labels.dtype == np.uint8 and result.scores.dtype == np.float32
        assert np.array_equal(result.labels, results[0].labels)
        assert np.array_equal(result.scores, results[-1].scores)
    assert results[0].scores.shape == (7, 120, 160) and results[0].overlay().shape == scene.shape
    assert np.mean(results[0].scores.argmax(0) == results[0].labels) > 0.9999


@pytest.mark.parametrize(
    "shape", [(1, 1), (31, 47), (3, 700), pytest.param((4000, 6000), marks=pytest.mark.slow)]
)
def test_labels_have_the_size_of_the_image(segmenter, shape):
    result = segmenter(noise(*shape))
    assert result.labels.shape == result.overlay().shape[:2] == shape


def test_scales_and_flips_average_the_views_softmax(segmenter, scene):
    def view(image, **changes):
        return segmenter.predictor(
            image, dataclasses.replace(segmenter.protocol, size=None, **changes)
        )

    mirrored = view(scene[:, ::-1].copy()).flip(2)
    torch.testing.assert_close(
        view(scene, flip=True), (view(scene).softmax(0) + mirrored.softmax(0)) / 2
    )
    pair = view(scene, scales=(0.5, 1.5))
    torch.testing.assert_close(pair, (view(scene, scales=(0.5,)) + view(scene, scales=(1.5,))) / 2)
    torch.testing.assert_close(pair.sum(0), torch.ones(120, 160))


def test_detectron2s_own_predictor_and_visualizer(trained_run, weights, segmenter, scene):
    cfg = get_cfg()
    add_tqdm_config(cfg)
    cfg.merge_from_file(str(trained_run / "config.yaml"))
    cfg.MODEL.WEIGHTS = str(weights)
    cfg.freeze()
    predictor = DefaultPredictor(cfg)
    scores = predictor(scene[..., ::-1])["sem_seg"]  # it takes BGR
    assert np.array_equal(scores.numpy(), segmenter(scene).scores)
    drawn = Visualizer(scene, MetadataCatalog.get("generated_fog")).draw_sem_seg(scores.argmax(0))
    assert drawn.get_image().shape == scene.shape

    state = predictor.model.state_dict()
    state["network.head.decoder.cls_embed.bias"] = 99 * torch.eye(8)[2]
    predictor.model.load_state_dict(state)
    assert (predictor(scene)["sem_seg"].argmax(0) == 2).all()


def test_a_synonym_yields_to_a_class_of_that_name():
    network = tiny_network("zero_shot", MODEL__CLASS_NAMES=["Vegetation", "tree"])[1]
    assert network.members.tolist() == [[0, 1, 2], [3, 3, 3]]  # vegetation, bush, hedge; tree


@pytest.mark.parametrize(
    "classes", ["cat", [], ["cat", "cat"], ["cat", " "], list(map(str, range(256)))]
)
def test_bad_class_lists_are_refused(classes):
    with pytest.raises(UserError, match="(?i)class"):
        Segmenter.zero_shot(classes)


@pytest.mark.slow
def test_zero_shot_with_the_real_encoders():
    image, truth = draw_scene("day", 3)
    labels = Segmenter.zero_shot(["sky", "car", "building", "road"])(image).labels
    assert np.mean(labels[truth == 4] == 0) > 0.5 and np.mean(labels[truth == 6] == 1) > 0.5
