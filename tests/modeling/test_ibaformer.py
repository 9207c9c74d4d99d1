import pytest
import torch
import torch.nn.functional as F

from tests.helpers import random_batch, tiny_network
from tqdm_seg.checkpoints.pretrained import load_mit
from tqdm_seg.modeling.intra_batch import IntraBatchAttention
from tqdm_seg.modeling.layers import to_map, to_tokens
from tqdm_seg.modeling.segformer import MIT_VARIANTS, create_mit

SHAPE = [4, 6]


def naive(layer, x):
    """The definitions, one sample and one batch mate at a time."""

    def heads(tokens):
        return tokens.unflatten(-1, (layer.num_heads, -1)).transpose(0, 1)

    def keys_and_values(tokens):
        if layer.sr is not None:
            tokens = layer.norm(to_tokens(layer.sr(to_map(tokens[None], SHAPE))))[0]
        return [heads(part) for part in layer.kv(tokens).chunk(2, -1)]

    outputs = []
    for i, sample in enumerate(x):
        query = heads(layer.q(sample)) * layer.scale
        if layer.mixing == "miba":
            others = [mate for j, mate in enumerate(x) if j != i] or [sample]
            key, value = keys_and_values(sum(others) / len(others))
            logits = query @ key.mT
        else:
            value = keys_and_values(sample)[1]
            logits = sum(query @ keys_and_values(mate)[0].mT for mate in x)
        outputs.append(layer.proj((logits.softmax(-1) @ value).transpose(0, 1).flatten(1)))
    return torch.stack(outputs)


@pytest.mark.parametrize("mixing", ["miba", "eiba"])
@pytest.mark.parametrize("batch", [1, 2, 5])
@pytest.mark.parametrize("reduction", [1, 2])
def test_intra_batch_attention_equals_naive_loops(mixing, batch, reduction):
    layer = IntraBatchAttention(8, 2, reduction, mixing=mixing).double()
    for parameter in layer.parameters():
        parameter.data.normal_(std=0.4)
    x = torch.randn(batch, 24, 8).double().requires_grad_()
    outputs = layer(x, SHAPE), naive(layer, x)
    torch.testing.assert_close(*outputs)
    leaves = [x, *layer.parameters()]
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), leaves) for y in outputs))


@pytest.mark.parametrize("mixing", ["miba", "eiba"])
@pytest.mark.parametrize("cross_sample", [0, 2])
def test_batch_mates_matter_at_test_time_only_on_request(mixing, cross_sample):
    network = tiny_network(f"ibaformer/{mixing}_gta5", TEST__CROSS_SAMPLE_BATCH=cross_sample)[1]
    images = random_batch()[0]
    difference = network.eval()(images)[:1] - network(images[:1])
    assert bool(difference.abs().max() > 1e-6) == bool(cross_sample)


@pytest.mark.parametrize(("stages", "before_decoder"), [([1], True), ([], True), ([1, 2], False)])
def test_placements_and_their_learning_rates(stages, before_decoder):
    settings = {
        "MODEL__IBAFORMER__STAGES": stages,
        "MODEL__IBAFORMER__BEFORE_DECODER": before_decoder,
    }
    network = tiny_network("ibaformer/eiba_gta5", **settings)[1]
    found = {name for name, m in network.named_modules() if isinstance(m, IntraBatchAttention)}
    expected = {f"encoder.stages.{s - 1}.blocks.{block}.attn" for s in stages for block in (0, 1)}
    assert found == expected | {f"level_blocks.{level}.attn" for level in range(4 * before_decoder)}
    assert not any(network.is_pretrained(f"{name}.q.weight") for name in found)
    assert network.is_pretrained("encoder.stages.0.blocks.0.mlp.fc1.weight")


@pytest.mark.parametrize("variant", ["b0", pytest.param("b5", marks=pytest.mark.slow)])
def test_baseline_equals_the_segformer_of_transformers(variant, tmp_path):
    transformers = pytest.importorskip("transformers")
    widths, depths, width = MIT_VARIANTS[variant]
    config = transformers.SegformerConfig(
        hidden_sizes=widths, depths=depths, decoder_hidden_size=width, num_labels=19
    )
    theirs = transformers.SegformerForSemanticSegmentation(config).eval()
    for name, tensor in theirs.state_dict().items():
        if tensor.ndim == 1:
            tensor += 0.1 * torch.rand_like(tensor)
        elif "decode_head" in name and tensor.ndim:
            tensor *= 3
    theirs.save_pretrained(tmp_path)  # in the layout of the nvidia/mit-b* files

    ours = tiny_network("ibaformer/segformer_gta5", MODEL__IBAFORMER__VARIANT=variant)[1].eval()
    load_mit(ours.encoder, str(tmp_path))
    head = theirs.decode_head
    projections = [m for m in head.modules() if isinstance(m, torch.nn.Linear)]
    ours.fusion.projections = torch.nn.ModuleList(projections)
    ours.fusion.fuse.weight.data = head.linear_fuse.weight.flatten(1)
    ours.fusion_norm = head.batch_norm
    ours.classifier.weight.data = head.classifier.weight.flatten(1)
    ours.classifier.bias = head.classifier.bias
    for module in ours.encoder.modules():  # transformers uses 1e-5 where the original has 1e-6
        if isinstance(module, torch.nn.LayerNorm):
            module.eps = 1e-5

    images = F.interpolate(random_batch()[0], (75, 98))
    expected = theirs(ours.normalize(images)).logits
    torch.testing.assert_close(ours(images), expected, atol=1e-4, rtol=0)
    assert expected.std((2, 3)).min() > 0.01


def test_mit_b5_has_its_published_size():
    with torch.device("meta"):
        assert round(sum(p.numel() for p in create_mit("b5").parameters()) / 1e6, 1) == 81.4
