import subprocess
import sys

import pytest
import torch

from tests.helpers import random_batch, tiny_network
from tqdm_seg import UserError
from tqdm_seg.modeling.layers import Attention
from tqdm_seg.modeling.pixel_decoder import TextToPixelAttention
from tqdm_seg.modeling.pyramid import Upsample

ENCODERS = ["tqdm/clip_b_gta5", "tqdm/eva02_l_gta5"]


def test_networks_import_without_detectron2():
    blocked = "import sys; sys.modules.update(detectron2=None, open_clip=None, cv2=None)"
    subprocess.run([sys.executable, "-c", f"{blocked}; import tqdm_seg.benchmark.gpu"], check=True)


@pytest.mark.parametrize("classes", [1, 5, 40])
def test_folded_text_to_pixel_attention_equals_plain_attention(classes):
    layer = TextToPixelAttention(32, 4).double()
    for parameter in layer.parameters():
        parameter.data.normal_(std=0.3)
    inputs = [torch.randn(2, n, 32).double().requires_grad_() for n in (50, classes, classes)]
    outputs = layer(*inputs), Attention.forward(layer, *inputs)
    torch.testing.assert_close(*outputs)
    leaves = [*inputs, *layer.parameters()]
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), leaves) for y in outputs))


def test_composed_upsampling_equals_convolution_then_projection():
    layer, maps = Upsample(6, torch.nn.Linear(6, 4)), torch.randn(2, 6, 3, 5)
    expected = layer.projection(layer.neck(maps).movedim(1, -1)).movedim(-1, 1)
    torch.testing.assert_close(layer(maps), expected)
    torch.testing.assert_close(layer.folded()(maps), expected)


@pytest.mark.parametrize("name", ENCODERS)
@pytest.mark.parametrize("aligned", [True, False])
def test_every_pixel_is_seen_unless_the_weights_were_trained_otherwise(name, aligned):
    network = tiny_network(name, MODEL__ENCODER__ALIGN_PATCHES=aligned)[1].eval()
    images = torch.rand(1, 3, 69, 83, requires_grad=True)
    network.encoder(images).dense.square().sum().backward()
    assert bool((images.grad.abs().sum(1) > 0).all()) == aligned
    assert network(torch.rand(1, 3, 3, 2)).isfinite().all()


@pytest.mark.parametrize("name", ENCODERS)
def test_everything_trains_but_the_frozen_encoders(name):
    network = tiny_network(name)[1].train()
    sum(network.losses(*random_batch()).values()).backward()
    for key, parameter in network.named_parameters():
        assert (parameter.grad is None) == key.startswith("classes.encoder."), key
    assert not any(module.training for module in network.train()._initial_encoder[0].modules())


def test_vision_loss_measures_the_drift_from_the_start():
    network = tiny_network(ENCODERS[0])[1].eval()
    assert network.losses(*random_batch())["loss_vision"] < 1e-10
    network.encoder.trunk.norm.bias.data += 1
    assert network.losses(*random_batch())["loss_vision"] > 1e-3


def test_255_classes_and_long_names():
    names = [f"thing {number}" for number in range(254)] + ["very " * 60 + "long"]
    network = tiny_network(ENCODERS[0], MODEL__CLASS_NAMES=names)[1].train()
    assert network(random_batch()[0]).shape[1] == 255
    assert all(loss.isfinite() for loss in network.losses(*random_batch(255)).values())
    with pytest.raises(UserError, match="too long"):
        tiny_network(ENCODERS[0], MODEL__CLASS_NAMES=["very " * 75])


def test_a_class_embedding_does_not_depend_on_the_length_of_other_names():
    classes = tiny_network(ENCODERS[0], MODEL__CLASS_NAMES=["cat", "a very long name"])[1].classes
    alone = classes.encoder(classes.name_tokens[:1, :8], classes.prompt)
    torch.testing.assert_close(classes()[:1], alone)


@pytest.mark.parametrize("name", [*ENCODERS, "ibaformer/miba_gta5"])
def test_gradient_checkpointing_changes_no_gradient(name):
    gradients = []
    for recompute in (False, True):
        network = tiny_network(name, SOLVER__GRADIENT_CHECKPOINTING=recompute)[1].train()
        with torch.autocast("cpu", torch.bfloat16):
            losses = network.losses(*random_batch())
        sum(losses.values()).backward()
        gradients.append([p.grad for p in network.parameters() if p.requires_grad])
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize(
    "name", [ENCODERS[0], "ablations/bipartite_matching", "ibaformer/eiba_gta5"]
)
@pytest.mark.parametrize("case", ["one ignored crop", "ignored batch", "black frame"])
def test_degenerate_batches_give_finite_losses_and_gradients(name, case):
    network = tiny_network(name, MODEL__LOSS__IGNORED_IS_BACKGROUND=False)[1].train()
    images, labels = random_batch()
    if case == "black frame":
        images.zero_()
    else:
        labels[: 1 if case == "one ignored crop" else 2] = 255
    total = sum(network.losses(images, labels).values())
    total.backward()
    assert total.isfinite()
    assert all(p.grad.isfinite().all() for p in network.parameters() if p.requires_grad)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("logit", [1e4, -1e4])
def test_huge_mask_logits_and_fully_masked_rows_in_half_precision(dtype, logit):
    network = tiny_network(ENCODERS[0])[1].train()
    pixel, query = network.head.pixel_decoder.mask_feature, network.head.decoder.mask_embed[-1]
    for layer, bias in ((pixel, 1), (query, logit / 32)):
        layer.weight.data.zero_()
        layer.bias.data.fill_(bias)
    with torch.autocast("cpu", dtype):
        losses = network.losses(*random_batch())
    assert all(loss.isfinite() for loss in losses.values())
    assert losses["loss_mask"] > 1000
