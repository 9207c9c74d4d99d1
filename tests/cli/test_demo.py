import json

import cv2
import numpy as np
import pytest
from PIL import Image

from tests.helpers import run, save, tiny_options
from tqdm_seg.cli.inputs import unique_names


@pytest.fixture
def demo(weights, tmp_path):
    return lambda *flags: run("demo", "--weights", weights, "--output", tmp_path / "out", *flags)


def write_video(path, scene, frames):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 12.5, scene.shape[1::-1])
    for index in range(frames):
        writer.write(np.roll(scene, 5 * index, axis=1)[..., ::-1].copy())
    writer.release()
    return path


def test_files_folders_and_globs_with_a_bad_file(demo, segmenter, scene, tmp_path, capsys):
    for name in ("in/a/x.png", "in/b/x.png", "in/b/y [1].PNG", "more/z.png"):
        save(tmp_path / name, scene)
    (tmp_path / "in/broken.jpg").write_text("not an image")
    (tmp_path / "in/.DS_Store").write_text("stray")
    assert demo("--input", tmp_path / "in", tmp_path / "in/b/y [1].PNG", tmp_path / "m*/*.png") == 1
    assert "broken.jpg: it is not an image" in capsys.readouterr().err
    written = sorted((tmp_path / "out/labels").iterdir())
    assert [path.stem for path in written] == ["a_x_png", "b_x_png", "y [1]", "z"]
    assert all(np.array_equal(Image.open(path), segmenter(scene).labels) for path in written)
    assert len(list((tmp_path / "out/overlays").iterdir())) == 4


def test_a_second_run_neither_reads_nor_replaces_what_it_should_not(demo, scene, tmp_path):
    mine = save(tmp_path / "out/labels/mine.png", scene)
    assert demo("--input", mine) == 1 and np.array_equal(Image.open(mine), scene)
    mine.rename(tmp_path / "photo.png")
    assert [demo("--input", tmp_path) for _ in range(2)] == [0, 0]
    assert [path.name for path in (tmp_path / "out/labels").iterdir()] == ["photo.png"]


def test_output_names_never_collide(tmp_path):
    names = ["a/x.jpg", "a/x.png", "b/a/x.jpg", "c/X.jpg", "a_x_jpg.png", "alone.jpg"]
    unique = unique_names([tmp_path / name for name in names])
    assert len({name.lower() for name in unique}) == 6 and unique[-2:] == ["a_x_jpg", "alone"]


def test_a_video_keeps_its_frames_and_rate(demo, scene, tmp_path):
    assert demo("--video-input", write_video(tmp_path / "clip.avi", scene, 7)) == 0
    result = cv2.VideoCapture(str(tmp_path / "out/overlays/clip.mp4"))
    assert (result.get(cv2.CAP_PROP_FRAME_COUNT), result.get(cv2.CAP_PROP_FPS)) == (7, 12.5)
    assert len(list((tmp_path / "out/labels/clip").iterdir())) == 7
    assert demo("--video-input", tmp_path / "out/overlays/clip.mp4") == 1
    assert demo("--video-input", tmp_path / "out/classes.json") == 1


def test_webcam(demo, scene, tmp_path, monkeypatch):
    camera = cv2.VideoCapture(str(write_video(tmp_path / "camera.avi", scene, 3)))
    monkeypatch.setattr(cv2, "VideoCapture", lambda index: camera)
    assert demo("--webcam") == 0
    assert len(list((tmp_path / "out/labels/webcam").iterdir())) == 3


def test_without_weights_it_is_zero_shot_and_says_so(demo, scene, tmp_path, capsys):
    flags = "--input", save(tmp_path / "a.png", scene), "--classes", "cat", "sofa bed"
    assert run("demo", *flags, "--output", tmp_path / "zero", "--opts", *tiny_options()) == 0
    assert "zero-shot" in capsys.readouterr().err
    stated = json.loads((tmp_path / "zero/classes.json").read_text())
    assert stated == {"classes": ["cat", "sofa bed"], "zero_shot": True}
    assert demo(*flags) == 1 and "has 7 classes" in capsys.readouterr().err


def test_a_data_sets_labels_are_never_overwritten(demo, scene, tmp_path):
    truth = save(tmp_path / "out/labels/a.png", scene[..., 0])
    assert demo("--input", save(tmp_path / "out/images/a.png", scene)) == 1
    assert np.array_equal(Image.open(truth), scene[..., 0])


def test_overlays_by_detectron2s_visualizer(demo, scene, tmp_path):
    assert demo("--input", save(tmp_path / "a.png", scene), "--visualizer") == 0
    drawn = np.asarray(Image.open(tmp_path / "out/overlays/a.jpg"))
    assert drawn.shape == scene.shape and np.abs(drawn - scene.astype(int)).mean() > 5
