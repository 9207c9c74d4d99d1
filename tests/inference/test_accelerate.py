import copy

import pytest
import torch

from tests.helpers import FAMILIES, random_batch, tiny_network
from tqdm_seg import UserError, runtime
from tqdm_seg.inference import packed
from tqdm_seg.inference.predictor import Predictor

CPU = torch.device("cpu")
needs_bf16 = pytest.mark.skipif(runtime.fast_precision(CPU) != "bf16", reason="no bf16 units")


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize(
    ("precision", "tolerance"),
    [("fp32", 1e-5), ("bf16", 0.03), pytest.param("int8", 0.05, marks=needs_bf16)],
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


def test_a_cpu_without_bf16_units_gets_fp32(monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    assert runtime.choose_precision("auto", CPU) == "fp32"


def test_damaged_weights_never_give_labels():
    network = tiny_network(FAMILIES[0])[1]
    network.head.decoder.cls_embed.bias.data[0] = torch.nan
    with pytest.raises(UserError, match="not finite"):
        Predictor(network, CPU).run(random_batch()[0])
