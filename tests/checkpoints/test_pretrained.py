"""Files in open_clip's layout give the outputs of open_clip's own towers."""

import open_clip
import pytest
import safetensors.torch
import timm
import torch

from tests.helpers import tiny_network
from tqdm_seg import UserError
from tqdm_seg.checkpoints.build import build_network
from tqdm_seg.config import default_config, load_config
from tqdm_seg.modeling.text_encoder import tokenize

TEXT = {"context_length": 77, "vocab_size": 49408, "width": 16, "heads": 2, "layers": 1}
SENTENCES = ["a traffic light", "Ünïcode & sky!"]


def small_clip(kind):
    vision = {"image_size": 56, "layers": 2, "width": 32, "head_width": 16, "patch_size": 16}
    if kind == "clip_b":
        return open_clip.CLIP(16, vision | {"image_size": 64}, TEXT, quick_gelu=True)
    model = open_clip.CustomTextCLIP(16, vision, TEXT)
    sizes = {"img_size": 56, "embed_dim": 32, "depth": 2, "num_heads": 2, "num_classes": 16}
    model.visual = torch.nn.Sequential()
    model.visual.trunk = timm.create_model("eva02_large_patch14_clip_336", **sizes)
    return model


def assert_same_towers(ours, theirs, side, tolerance):
    images = torch.randn(2, 3, side, side)
    pairs = [
        (ours.eval().encoder(images).class_token, theirs.eval().encode_image(images)),
        (
            ours.classes.encoder(tokenize(SENTENCES, limit=77)),
            theirs.encode_text(open_clip.tokenize(SENTENCES)),
        ),
    ]
    for pair in pairs:
        torch.testing.assert_close(*pair, atol=tolerance, rtol=0)


@pytest.mark.parametrize(("kind", "side"), [("clip_b", 64), ("eva02_l", 56)])
@pytest.mark.parametrize("name", ["open_clip_model.safetensors", "open_clip_pytorch_model.bin"])
def test_towers_load_from_a_folder_or_a_file(kind, side, name, tmp_path):
    theirs = small_clip(kind)
    for parameter in theirs.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    write = safetensors.torch.save_file if name.endswith("safetensors") else torch.save
    write(theirs.state_dict(), tmp_path / name)
    sources = {"MODEL__ENCODER__WEIGHTS": tmp_path, "MODEL__TEXT__WEIGHTS": tmp_path / name}
    ours = tiny_network(f"tqdm/{kind}_gta5", MODEL__ENCODER__IMAGE_SIZE=side, **sources)[1]
    assert_same_towers(ours, theirs, side, 1e-5)

    larger = tiny_network(f"tqdm/{kind}_gta5", MODEL__ENCODER__IMAGE_SIZE=2 * side, **sources)[1]
    images = torch.randn(1, 3, 2 * side, 2 * side)  # resizing the table early or late is the same
    torch.testing.assert_close(larger.eval().encoder(images).dense, ours.encoder(images).dense)
    with pytest.raises(UserError, match=f"{name} does not fit"):
        tiny_network(f"tqdm/{kind}_gta5", MODEL__ENCODER__DEPTH=3, **sources)


def test_hub_names_are_those_that_open_clip_uses():
    for config, name, tag in (
        ("tqdm/clip_b_gta5", "ViT-B-16-quickgelu", "openai"),
        ("tqdm/eva02_l_gta5", "EVA02-L-14-336", "merged2b_s6b_b61k"),
    ):
        repository = open_clip.get_pretrained_cfg(name, tag)["hf_hub"].rstrip("/")
        model = load_config(config).MODEL
        assert repository == model.ENCODER.WEIGHTS == model.TEXT.WEIGHTS


@pytest.mark.slow
def test_the_real_clip_weights_give_open_clips_outputs():
    cfg = default_config()
    cfg.MODEL.CLASS_NAMES, cfg.MODEL.ENCODER.IMAGE_SIZE = ["sky"], 224
    theirs = open_clip.create_model("ViT-B-16-quickgelu", pretrained="openai")
    with torch.no_grad():
        assert_same_towers(build_network(cfg, pretrained=True), theirs, 224, 1e-4)
