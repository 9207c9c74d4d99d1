import json

from tests import miniatures as mini
from tests.helpers import run, save
from tqdm_seg.classes import STREET_CLASSES


def test_counts_contact_sheet_and_every_problem(data_root, tmp_path, capsys):
    mini.gta5(data_root / "gta5")
    assert run("check-data", "gta5_all", "--json") == 0
    found = json.loads(capsys.readouterr().out)
    assert found["images"] == 3 and found["pixels"] == dict.fromkeys(STREET_CLASSES, 3 * 64)

    save(data_root / "gta5/labels/00001.png", mini.stripes([35] * 20))
    (data_root / "gta5/labels/00002.png").unlink()
    assert run("check-data", "gta5_all", "--output", tmp_path) == 1
    output = capsys.readouterr()
    assert "00001.png holds ids" in output.err and "00002.png has no label" in output.err
    assert "5.26" in output.out and (tmp_path / "gta5_all.jpg").exists()
