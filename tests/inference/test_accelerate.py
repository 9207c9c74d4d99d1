import copy

import pytest
import torch

from tests.helpers import FAMILIES, random_batch, tiny_network
from tqdm_seg import UserError, runtime
from tqdm_seg.inference import packed
from tqdm_seg.inference.predictor import Predictor

CPU = torch.device("cpu")
needs_int8 = pytest.mark.skipif(not runtime.has_int8(CPU), reason="not an x86 CPU with AVX2")


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize(
    ("precision", "tolerance"),
    [("fp32", 1e-5), ("bf16", 0.03), pytest.param("int8", 0.05, marks=needs_int8)],
)
def test_accelerated_networks_equal_plain_ones_and_leave_them_alone(
    name, precision, tolerance, monkeypatch
):
    monkeypatch.setattr(packed, "_INT8_MIN_WEIGHTS", 0)
    network, images = tiny_network(name)[1].eval(), random_batch()[0]
    before = copy.deepcopy(network.state_dict())
    with torch.no_grad():
        expected = network(images)
    actual = Predictor(network.train(), CPU, precision).run(images)
    assert (actual - expected).norm() <= tolerance * expected.norm()
    assert network.training
    torch.testing.assert_close(network.state_dict(), before, rtol=0, atol=0)


@needs_int8
def test_int8_sums_do_not_overflow():
    layer, x = torch.nn.Linear(256, 64).requires_grad_(False), torch.ones(40, 256)
    layer.weight.fill_(1)[::2] = -1
    torch.testing.assert_close(packed.Int8Linear(layer, torch.float32)(x), layer(x))


def test_a_cpu_without_bf16_units_gets_fp32(monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    assert runtime.choose_precision("auto", CPU) == "fp32"


def test_damaged_weights_never_give_labels():
    network = tiny_network(FAMILIES[0])[1]
    network.head.decoder.cls_embed.bias.data[0] = torch.nan
    with pytest.raises(UserError, match="not finite"):
        Predictor(network, CPU).run(random_batch()[0])
