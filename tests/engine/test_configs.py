import json

import pytest

from tests import miniatures as mini
from tests.helpers import run, tiny_options
from tqdm_seg.config import SHIPPED_CONFIGS

RECIPES = sorted(
    path.relative_to(SHIPPED_CONFIGS).as_posix()
    for path in SHIPPED_CONFIGS.glob("*/*.yaml")
    if path.parent.name not in ("base", "streets")
)


@pytest.mark.parametrize("name", RECIPES)
def test_every_recipe_trains_and_scores_on_the_native_layouts(name, data_root, tmp_path):
    mini.everything(data_root)
    options = tiny_options(OUTPUT_DIR=tmp_path / "run", TEST__WINDOW=512, TEST__STRIDE=512)
    assert run("train", "--config-file", name, *options) == 0
    results = json.loads((tmp_path / "run/results.json").read_text())
    assert results["model"]["iteration"] == 2 and 0 <= results["mean_mIoU"] <= 100
    assert results["datasets"]["bdd100k_val"]["protocol"]["resize"]["size"] == [1280, 720]
    assert ("mean_mIoU_16" in results) == ("synthia" in name and "gta5" not in name)
