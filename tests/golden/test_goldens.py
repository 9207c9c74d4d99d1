"""Our model against arrays that the authors' released code computed from synthetic weights."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from tests.conftest import DEVICES
from tests.golden import weights
from tqdm_seg.checkpoints import released
from tqdm_seg.checkpoints.checkpoint import read_checkpoint
from tqdm_seg.checkpoints.restore import restore_network
from tqdm_seg.checkpoints.tensors import read_file
from tqdm_seg.modeling.criterion import MaskCriterion
from tqdm_seg.modeling.layers import resize
from tqdm_seg.modeling.text_encoder import score_map, tokenize

HERE = Path(__file__).parent


class Golden:
    def __init__(self, name, path):
        self.name, self.path = name, path
        self.arrays = np.load(HERE / f"{name}.golden.npz")
        checkpoint = read_checkpoint(path)
        self.network = restore_network(checkpoint.cfg, checkpoint)
        self.images = torch.from_numpy(weights.make_image(512, 512)).permute(2, 0, 1)[None].float()
        self.labels = torch.from_numpy(weights.make_labels(512, 512))[None].long()
        with torch.no_grad():
            self.image, self.text = self.network.encode(self.images)
            self.decoded = self.network.head(self.image, self.text, every_output=True)

    def check(self, key, actual, tolerance):
        actual = np.asarray(actual)
        if f"{key}_stride" in self.arrays:
            actual = actual[tuple(slice(None, None, step) for step in self.arrays[f"{key}_stride"])]
        np.testing.assert_allclose(actual, self.arrays[key], atol=tolerance, rtol=0, err_msg=key)

    def check_prediction(self, prefix, prediction, tolerance, share):
        self.check(f"{prefix}scores", prediction.scores, tolerance)
        assert np.mean(prediction.labels != self.arrays[f"{prefix}labels"]) <= share


@pytest.fixture(
    scope="module", params=["clip_vit_b", pytest.param("eva02_l", marks=pytest.mark.slow)]
)
def golden(request, tmp_path_factory):
    manifest = json.loads((HERE / f"{request.param}.keys.json").read_text())
    path = tmp_path_factory.mktemp("released") / "iter_20000.pth"
    torch.save(weights.make_checkpoint(manifest), path)
    yield Golden(request.param, path)
    path.unlink()


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


def test_image_encoder(golden):
    taps, necks = golden.image.taps, golden.network.head.pyramid
    plain_pyramid = [
        necks.p0.neck(necks.p0_neck(taps[0])),
        necks.p1.neck(taps[1]),
        taps[2],
        F.max_pool2d(taps[3], 2),
    ]
    for level, maps in enumerate(plain_pyramid):
        golden.check(f"pyramid{level}", maps[0], 1e-4)
    golden.check("class_token", golden.image.class_token[0], 1e-4)
    golden.check("dense", golden.image.dense[0], 1e-4)


def test_text(golden):
    golden.check("tokens", F.pad(tokenize(weights.CLASSES, limit=5), (0, 1)), 0)
    golden.check("text_before", golden.network.classes(), 1e-4)
    golden.check("text_fixed", F.normalize(golden.network.classes.templated()), 1e-4)
    golden.check("text_after", golden.text[0], 1e-4)
    golden.check("score_map", score_map(golden.text, golden.image.dense)[0], 1e-5)


def test_decoders(golden):
    _, pixels, predictions = golden.decoded
    for level, memory in enumerate(pixels.memories):
        golden.check(f"memory{level}", memory[0], 1e-4)
    golden.check("mask_features", pixels.embeddings[0], 1e-4)
    golden.check("class_logits", predictions.class_logits[0], 3e-4)
    golden.check("mask_logits_first", predictions.mask_logits[0, 0], 1e-3)
    golden.check("mask_logits_last", predictions.mask_logits[0, -1], 1e-3)


def test_scores_of_the_plain_network(golden):
    scores = resize(golden.network(golden.images), (512, 512))[0]
    golden.check("scores", scores, 2e-4)
    assert np.mean(scores.argmax(0).numpy() != golden.arrays["labels"]) <= 1e-4


@pytest.mark.parametrize("device", DEVICES)
def test_segmenter(golden, device):
    from tqdm_seg import Segmenter

    segmenter = Segmenter.from_pretrained(
        golden.path, device=device, precision="fp32", resize=False
    )
    golden.check_prediction("", segmenter(weights.make_image(512, 512)), 2e-4, 1e-4)
    # These two inputs come within rounding of the attention mask's threshold.
    golden.check_prediction("slide_", segmenter(weights.make_image(640, 896)), 0.1, 5e-3)
    if golden.name == "clip_vit_b":
        golden.check_prediction("small_", segmenter(weights.make_image(376, 488)), 0.1, 5e-3)


def test_regularizers(golden):
    network = golden.network
    network.start_training()
    initial = released.translate_encoder(read_file(golden.path)["state_dict"], "reg_E0.")
    for key, tensor in network.training_state().items():
        tensor.copy_(initial[key])
    losses = network.losses(golden.images, golden.labels)
    for name in ("loss_language", "loss_vision_language", "loss_vision"):
        golden.check(name, losses[name], 1e-4)


class GridCriterion(MaskCriterion):
    def choose_points(self, logits, known):
        centres = (torch.arange(112) + 0.5) / 56 - 1
        return torch.cartesian_prod(centres, centres).expand(*logits.shape[:2], -1, -1)


def test_mask_losses_on_a_grid(golden):
    criterion = GridCriterion(**dataclasses.asdict(golden.network.objective.masks))
    losses = criterion(golden.decoded.predictions, golden.labels)
    golden.check("loss_class", losses["loss_class"], 1e-4)
    golden.check("loss_mask_grid", losses["loss_mask"], 1e-4)
    golden.check("loss_dice_grid", losses["loss_dice"], 1e-4)


def test_mask_losses_on_random_points(golden):
    torch.manual_seed(0)
    losses = golden.network.objective.masks(golden.decoded.predictions, golden.labels)
    for name in ("loss_mask", "loss_dice"):
        distance = np.abs(losses[name].numpy() - golden.arrays[f"{name}_mean"])
        assert (distance <= 5 * golden.arrays[f"{name}_std"]).all()
