import json
import re
import subprocess
import sys

import numpy as np
import pytest
import torch

from tests.helpers import FAMILIES, ROOT, run, save, tiny_network
from tqdm_seg import Segmenter
from tqdm_seg.checkpoints.checkpoint import write_checkpoint
from tqdm_seg.data.generated import draw_scene
from tqdm_seg.modeling.layers import resize

onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")


@pytest.mark.slow
@pytest.mark.parametrize("name", FAMILIES)
def test_exports_agree_with_pytorch_on_other_images_and_batch_sizes(name, tmp_path):
    cfg, network = tiny_network(name)
    write_checkpoint(tmp_path / "model.pth", cfg, network.state_dict(), {})
    assert run("export", "--weights", tmp_path / "model.pth", "--output", tmp_path) == 0
    model = onnx.load(tmp_path / "model.onnx")
    assert {node.domain for node in model.graph.node} == {""}
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    extra = {"metadata.json": ""}
    program = torch.export.load(tmp_path / "model.pt2", extra_files=extra)
    assert "tqdm_seg" not in {getattr(node.target, "namespace", "") for node in program.graph.nodes}
    stored = {
        key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items()
    }
    assert stored == json.loads(extra["metadata.json"])
    assert (stored["class_names"], stored["window"], stored["stride"]) == (
        cfg.MODEL.CLASS_NAMES,
        128,
        96,
    )

    for batch in (1, 3):
        images = np.stack([draw_scene("day", index)[0][50:178, :128] for index in range(batch)])
        images = torch.from_numpy(images).permute(0, 3, 1, 2).float().contiguous()
        with torch.no_grad():
            expected = resize(network.eval()(images), (128, 128)).numpy()
        for actual in (
            session.run(None, {"image": images.numpy()})[0],
            program.module()(images).numpy(),
        ):
            assert np.mean(actual.argmax(1) == expected.argmax(1)) >= 0.999
            assert np.linalg.norm(actual - expected) < 1e-3 * np.linalg.norm(expected)


@pytest.mark.slow
def test_the_documented_onnx_example_matches_segmenter_without_torch(weights, tmp_path):
    assert run("export", "--weights", weights, "--output", tmp_path / "model.onnx") == 0
    example = re.search(r"```python\n(.*?)```", (ROOT / "docs/export.md").read_text(), re.S)[1]
    script = f"import sys; sys.modules['torch'] = None\n{example}\nnp.save('labels.npy', labels)"
    segmenter = Segmenter.from_pretrained(weights, device="cpu", precision="fp32")
    for photo in (draw_scene("day", 500)[0], draw_scene("day", 501)[0][60:160, :170]):
        path = save(tmp_path / "photo.jpg", photo)
        subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
        assert np.mean(np.load(tmp_path / "labels.npy") == segmenter(path).labels) >= 0.999
