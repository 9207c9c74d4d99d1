import logging
import os
import pickle
import socket
import subprocess
import sys

import huggingface_hub
import numpy as np
import pytest
import torch

from tests.helpers import FAMILIES, run, tiny_config, tiny_network
from tqdm_seg import Segmenter, UserError
from tqdm_seg.checkpoints.checkpoint import read_checkpoint, write_checkpoint
from tqdm_seg.checkpoints.restore import fine_tune_network, load_trained


@pytest.mark.parametrize("name", FAMILIES)
def test_one_path_is_enough_to_predict(name, tmp_path, scene):
    cfg, network = tiny_network(name)
    expected = Segmenter(cfg, network, {}, device="cpu")(scene).scores
    cfg.MODEL.ENCODER.WEIGHTS = cfg.MODEL.TEXT.WEIGHTS = str(tmp_path / "never read")
    write_checkpoint(tmp_path / "model.pth", cfg, network.state_dict(), {})
    loaded = Segmenter.from_pretrained(tmp_path / "model.pth", device="cpu")
    (tmp_path / "model.pth").unlink()
    loaded.save_pretrained(tmp_path / "saved")
    assert {p.name for p in tmp_path.glob("saved/*")} == {"config.json", "model.safetensors"}
    for segmenter in (loaded, Segmenter.from_pretrained(tmp_path / "saved", device="cpu")):
        assert np.array_equal(segmenter(scene).scores, expected)


def test_a_hub_id_loads_like_a_folder(segmenter, scene, tmp_path, monkeypatch):
    segmenter.save_pretrained(tmp_path)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda _, name, **k: tmp_path / name)
    loaded = Segmenter.from_pretrained("someone/model", device="cpu", precision="fp32")
    assert np.array_equal(loaded(scene).labels, segmenter(scene).labels)


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path, good: path.write_bytes(good.read_bytes()[:9999]), "truncated"),
        (lambda path, good: path.write_bytes(b""), "truncated"),
        (lambda path, good: None, "does not exist"),
        (lambda path, good: torch.save({"conv1.weight": torch.ones(1)}, path), "neither"),
        (lambda path, good: torch.save(torch.load(good) | {"format_version": 99}, path), "upgrade"),
        (lambda path, good: torch.save(torch.load(good) | {"model": {}}, path), "missing"),
        (lambda path, good: torch.save({"a": Payload(path.parent / "ran")}, path), "run code"),
        (
            lambda path, good: path.write_bytes(pickle.dumps(Payload(path.parent / "ran"), 2)),
            "run code",
        ),
    ],
)
def test_bad_files_give_a_short_message(damage, message, weights, tmp_path, capsys):
    path = tmp_path / "bad.pth"
    damage(path, weights)
    assert run("export", "--weights", path, "--output", tmp_path) == 1
    error = capsys.readouterr().err
    assert message in error and "bad.pth" in error and len(error.splitlines()) == 1
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_an_unreachable_hub_gives_a_short_message(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # bound but not listening
        environment = os.environ | {"HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}"}
        command = [sys.executable, "-m", "tqdm_seg", "export", "--weights", "someone/model"]
        result = subprocess.run(
            [*command, "--output", tmp_path], env=environment, capture_output=True, text=True
        )
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert "someone/model is not a local path, and it cannot be downloaded" in result.stderr


def test_other_classes_and_other_models_are_refused(weights):
    checkpoint = read_checkpoint(weights)
    swapped = checkpoint.cfg.MODEL.CLASS_NAMES[::-1]
    for cfg, message in (
        (tiny_config("demo", MODEL__CLASS_NAMES=["a", "b"]), "has 7 classes"),
        (tiny_config("demo", MODEL__CLASS_NAMES=swapped), "Class 0 is 'road'"),
        (tiny_config("tqdm/eva02_l_gta5"), "describes TQDM with eva02"),
    ):
        with pytest.raises(UserError, match=message):
            load_trained(checkpoint, cfg)


@pytest.mark.parametrize("name", ["tqdm/clip_b_gta5", "ibaformer/eiba_gta5"])
def test_fine_tuning_reuses_all_but_the_per_class_rows(name, tmp_path, caplog):
    cfg, network = tiny_network(name)
    before = {key: tensor + 1 for key, tensor in network.state_dict().items()}
    write_checkpoint(tmp_path / "model.pth", cfg, before, {})
    cfg.MODEL.CLASS_NAMES = ["weed", "crop", "bare soil"]
    with caplog.at_level(logging.INFO, "tqdm_seg"):
        after = fine_tune_network(cfg, read_checkpoint(tmp_path / "model.pth")).state_dict()
    fresh = [key for key in after if not torch.equal(after[key], before[key])]
    assert fresh and all(len(after[key]) in (3, 4) and key in caplog.text for key in fresh)
    assert f"Reused {len(after) - len(fresh)} tensors" in caplog.text
