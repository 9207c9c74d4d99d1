"""Each ablation changes what it claims to change, and nothing else."""

import pytest
import torch

from tests.helpers import random_batch, tiny_network

MASK_LOSSES = {"loss_class", "loss_mask", "loss_dice"}


def facts(name):
    network = tiny_network(name)[1].eval()
    torch.manual_seed(0)
    return set(network.state_dict()), network.losses(*random_batch()), network


@pytest.fixture(scope="module")
def full():
    return facts("tqdm/eva02_l_gta5")


@pytest.mark.parametrize("term", ["language", "vision_language", "vision"])
def test_a_regulariser_off_drops_only_its_term(full, term):
    keys, losses, _ = facts(f"ablations/no_{term}_loss")
    assert keys == full[0]
    assert losses == {name: loss for name, loss in full[1].items() if name != f"loss_{term}"}


def test_bipartite_matching_changes_only_the_mask_decoders_terms(full):
    losses = facts("ablations/bipartite_matching")[1]
    assert {name for name in losses if losses[name] != full[1][name]} == MASK_LOSSES


def test_text_queries_only_has_no_text_in_the_pixel_decoder(full):
    keys = facts("ablations/text_queries_only")[0]
    assert full[0] - keys == {key for key in full[0] if "pixel_decoder" in key and "text" in key}
    assert keys < full[0]


def test_fixed_template_has_no_prompt(full):
    keys, _, network = facts("ablations/fixed_template")
    assert full[0] ^ keys == {"classes.prompt"}
    assert torch.equal(network.classes(), full[2].classes.templated())


def test_mask2former_has_no_text_at_all():
    keys, losses, _ = facts("ablations/mask2former")
    assert set(losses) == MASK_LOSSES
    assert {key for key in keys if key.startswith(("classes", "context"))} == {"classes.table"}
    assert not any("text_attn" in key for key in keys)


@pytest.mark.parametrize("queries", ["text", "random"])
def test_encoder_only_models_predict_with_the_score_map(queries):
    keys, losses, network = facts(f"ablations/encoder_only_{queries}")
    assert {key.split(".")[0] for key in keys} == {"encoder", "classes"}
    assert ("classes.table" in keys) == (queries == "random")
    assert set(losses) == {"loss_vision_language"}
    assert network(random_batch()[0]).shape == (2, 19, 4, 4)
