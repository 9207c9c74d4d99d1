"""tqdm+: adapters, the learned projection and the light head."""

import copy

import pytest
import torch

from tests.helpers import random_batch, tiny_network
from tqdm_seg.config import check_config, load_config
from tqdm_seg.errors import UserError
from tqdm_seg.inference.accelerate import fold
from tqdm_seg.modeling.adapters import AdaptedLinear, add_adapters
from tqdm_seg.modeling.criterion import softmax_dice
from tqdm_seg.modeling.image_encoder import ImageEncoder, create_trunk
from tqdm_seg.modeling.layers import resize
from tqdm_seg.modeling.text_encoder import score_map

PLUS = "plus/dinov2_l_gta5"


@pytest.mark.parametrize("minor_start", [False, True])
@pytest.mark.parametrize(
    "name", ["vit_small_patch14_reg4_dinov2", "eva02_tiny_patch14_224", "vit_small_patch16_dinov3"]
)
def test_adapters_start_as_the_encoder_all_train_and_merge_exactly(name, minor_start):
    options = {"global_pool": "token", "embed_dim": 32, "depth": 2, "num_heads": 2}
    trunk = create_trunk(name, joint_width=0, img_size=112, init_values=1.0, **options)
    encoder, images = ImageEncoder(trunk).requires_grad_(False), torch.randn(2, 3, 64, 64)
    before = encoder(images).dense
    add_adapters(trunk.blocks[1], 4, minor_start=minor_start)
    torch.testing.assert_close(encoder(images).dense, before)

    trained = [p for p in encoder.parameters() if p.requires_grad]
    for parameter in trained:
        parameter.data.normal_(std=0.2)
    adapted = encoder(images).dense
    assert all(g.any() for g in torch.autograd.grad(adapted, trained, torch.randn_like(adapted)))
    merged = fold(encoder)
    assert not any(isinstance(module, AdaptedLinear) for module in merged.modules())
    torch.testing.assert_close(merged(images).dense, adapted)


def test_the_minor_start_takes_the_smallest_singular_values():
    layer = torch.nn.Linear(12, 8)
    values = torch.linalg.svdvals(layer.weight)
    adapted = AdaptedLinear(copy.deepcopy(layer), 3)
    adapted.take_minor_directions()
    torch.testing.assert_close(torch.linalg.svdvals(adapted.up @ adapted.down)[:3], values[-3:])


def test_only_adapters_and_the_head_train_and_the_reference_shares_the_frozen_weights():
    network = tiny_network(PLUS, MODEL__LOSS__VISION_WEIGHT=1.0)[1]
    losses = network.losses(*random_batch())
    assert losses["loss_vision"] == 0
    sum(losses.values()).backward()
    trained = {name for name, p in network.named_parameters() if p.grad is not None}
    assert trained == {name for name, p in network.named_parameters() if p.requires_grad}
    assert {name.split(".")[0] for name in trained} == {"encoder", "projection", "head"}
    own = dict(network.encoder.named_parameters())
    copied = {n for n, p in network._initial_encoder[0].named_parameters() if p is not own[n]}
    assert copied == {name for name in own if name.endswith((".up", ".down"))}


def test_the_light_head_starts_as_the_score_map():
    network, images = tiny_network(PLUS)[1], random_batch()[0]
    image, text = network.encode(images)
    expected = resize(score_map(text, image.dense) / network.temperature, (12, 12))
    torch.testing.assert_close(network(images), expected)


def test_a_class_is_known_by_its_name_alone():
    names, images = ["road", "sky", "car"], random_batch()[0]
    network = tiny_network(PLUS, MODEL__CLASS_NAMES=names)[1]
    network.head.mask_embed.weight.data.normal_()
    reordered = tiny_network(PLUS, MODEL__CLASS_NAMES=names[::-1])[1]
    reordered.load_state_dict(network.state_dict())
    torch.testing.assert_close(reordered(images).flip(1), network(images), atol=1e-4, rtol=1e-4)


def test_the_papers_head_and_regularisers_run_on_an_encoder_without_text():
    encoder = {"MODEL__ENCODER__NAME": "vit_small_patch14_dinov2", "MODEL__ENCODER__JOINT": False}
    network = tiny_network("tqdm/clip_b_gta5", **encoder)[1]
    sum(network.losses(*random_batch()).values()).backward()
    assert all(p.grad is not None for p in network.parameters() if p.requires_grad)


def test_softmax_dice_is_the_mean_over_present_classes_of_labelled_pixels():
    labels = random_batch(classes=5)[1]
    logits = torch.randn(2, 5, 64, 64)
    expected = []
    for scores, truth in zip(logits, labels, strict=True):
        probabilities, truth = scores.softmax(0)[:, truth != 255], truth[truth != 255]
        for index in truth.unique():
            p, y = probabilities[index], truth == index
            expected.append(1 - (2 * p[y].sum() + 1) / (p.sum() + y.sum() + 1))
    torch.testing.assert_close(softmax_dice(logits, labels), torch.stack(expected).mean())
    assert softmax_dice(logits, torch.full_like(labels, 255)) == 0


def test_adapters_need_a_frozen_encoder():
    with pytest.raises(UserError, match="FROZEN"):
        check_config(load_config(PLUS, ["MODEL.ENCODER.FROZEN", "False"]))
