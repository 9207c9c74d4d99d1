import pytest
from detectron2.config import get_cfg

from tqdm_seg import UserError, add_tqdm_config
from tqdm_seg.config import SHIPPED_CONFIGS, check_config, load_config, refuse_unread_keys


@pytest.mark.parametrize("path", sorted(SHIPPED_CONFIGS.rglob("*.yaml")), ids=lambda p: p.stem)
def test_detectron2s_loader_reads_shipped_configs_as_ours_does(path):
    stock = get_cfg()
    add_tqdm_config(stock)
    stock.merge_from_file(str(path))
    assert stock == load_config(path)
    check_config(stock)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_values_as_people_type_them(tmp_path, encoding):
    text = """_BASE_: tqdm/eva02_l_gta5\r
SOLVER: {BASE_LR: 3e-4, MAX_ITER: 1e3, WEIGHT_DECAY: 0}\r
DATASETS: {TRAIN: '("a",)'}\r
MODEL: {CLASS_NAMES: [café]}\r
"""
    (tmp_path / "my.yaml").write_text(text, encoding)
    overrides = ["DATASETS.TEST", "('b', 'c')", "OUTPUT_DIR", "2024", "TEST.AUG.ENABLED", "true"]
    cfg = load_config(tmp_path / "my.yaml", overrides)
    assert (cfg.SOLVER.BASE_LR, cfg.SOLVER.MAX_ITER, cfg.SOLVER.WEIGHT_DECAY) == (3e-4, 1000, 0)
    assert (cfg.DATASETS.TRAIN, cfg.DATASETS.TEST) == (("a",), ("b", "c"))
    assert (cfg.OUTPUT_DIR, cfg.TEST.AUG.ENABLED, cfg.MODEL.CLASS_NAMES) == ("2024", True, ["café"])
    assert cfg.MODEL.TEXT.WIDTH == 768


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "SOLVER: {MAX_ITERS: 3}",
            "my.yaml: unknown key SOLVER.MAX_ITERS. Did you mean 'MAX_ITER'",
        ),
        ("SOLVER: {MAX_ITER: 2.5}", "must be a whole number"),
        ("SOLVER: 3", "must be a section"),
        ("SEED: 1\nSEED: 2", "line 2: SEED is given twice"),
        ("SEED: !!python/object/apply:os.getpid []", "could not determine a constructor"),
        ("_BASE_: my.yaml", "its own _BASE_"),
        ("_BASE_: tqdm/clip_b_gta.yaml", "Did you mean 'tqdm/clip_b_gta5.yaml'"),
        ("", "not a config"),
        ("DATASETS: {TRAIN: gta5_train}", "must be a list"),
        ("TEST: {WINDOW: 256}", "some pixels would be in no window"),
        ("SOLVER: {BASE_LR: -1}", "must be above 0"),
        ("MODEL: {LOSS: {MATCHING: hungarian}}", "must be fixed or bipartite"),
        ("SOLVER: {GAMMA: 0.5}", "has no effect"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    (tmp_path / "my.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        cfg = load_config(tmp_path / "my.yaml")
        check_config(cfg)
        refuse_unread_keys(cfg)
