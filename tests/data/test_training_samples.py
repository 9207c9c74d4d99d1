import itertools

import cv2
import numpy as np
import pytest
import torch
from numpy.random import default_rng
from PIL import ExifTags, Image

from tests.helpers import noise, save, tiny_config
from tqdm_seg.data.augment import Augmentation, Crop, jitter_colours, rica
from tqdm_seg.data.generated import generated_dataset
from tqdm_seg.data.images import read_image, read_top
from tqdm_seg.data.loader import training_samples
from tqdm_seg.data.sampling import EpochSampler, RareClassSampler
from tqdm_seg.data.scan import scan


def test_a_crop_equals_resizing_everything_and_then_cutting():
    for seed in range(60):
        rng = np.random.default_rng(seed)
        image = noise(*rng.integers(8, 90, 2), seed)
        scaled = (np.array(image.shape[:2]) * rng.uniform(0.5, 2) + 0.5).astype(int)
        size = rng.integers(1, scaled + 1)
        corner = rng.integers(scaled - size + 1)
        crop = Crop(*(tuple(pair.tolist()) for pair in (scaled, corner, size)))
        box = tuple(map(slice, corner, corner + size))
        nearest = cv2.resize(image[..., 0], scaled[::-1], interpolation=cv2.INTER_NEAREST)
        assert np.array_equal(crop.of_labels(image[..., 0]), nearest[box])
        # OpenCV may place samples to 1/32 pixel, which on noise is worth 255 / 32.
        np.testing.assert_allclose(
            crop.of_image(image), cv2.resize(image, scaled[::-1])[box], atol=8
        )


@pytest.mark.parametrize("kind", ["rgb", "grey", "16-bit", "palette", "alpha", "turned", "jpeg"])
def test_decoding_only_the_needed_rows_changes_no_crop(kind, tmp_path):
    pixels, exif = noise(300, 200), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6 if kind == "turned" else 1
    arrays = {
        "grey": pixels[..., 0],
        "palette": pixels[..., 0],
        "16-bit": pixels[..., 0].astype(np.uint16) * 257,
        "alpha": np.dstack([pixels, pixels[..., 0]]),
    }
    path = tmp_path / ("a.jpg" if kind == "jpeg" else "a.png")
    whole = read_image(save(path, arrays.get(kind, pixels), kind == "palette", exif=exif))
    augment, labels = Augmentation(crop_size=(32, 32)), whole[..., 0] % 5
    for seed in range(25):
        actual = augment(lambda rows: read_top(path, rows), labels, default_rng(seed))
        assert np.array_equal(actual[0], augment(lambda _: whole, labels, default_rng(seed))[0])


def test_images_and_labels_stay_aligned_and_crops_hold_the_wanted_class():
    labels = np.zeros((100, 200), np.uint8)
    labels[50:], labels[40:60, 20:40] = 1, 2
    image = np.dstack([100 * labels] * 3)
    augment = Augmentation(crop_size=(64, 64), scale_range=(0.7, 1.3), colour_jitter=False)
    hits = {}
    for wanted in (None, (2, 50)):
        crops = [
            augment(lambda _: image, labels, rng, wanted) for rng in map(default_rng, range(60))
        ]
        assert all(np.mean(pixels[..., 0] == 100 * truth) > 0.85 for pixels, truth in crops)
        hits[wanted] = np.mean([(truth == 2).sum() > 50 for _, truth in crops])
    assert hits[None] < 0.5 and hits[2, 50] > 0.9


@pytest.mark.parametrize("change", [jitter_colours, rica])
def test_colour_changes_vary_and_survive_flat_images(change):
    for image in (noise(8, 8), np.zeros((8, 8, 3), np.uint8)):
        with np.errstate(all="raise"):
            results = [change(image, np.random.default_rng(seed)) for seed in range(30)]
        assert all(result.shape == image.shape and result.dtype == np.uint8 for result in results)
        assert len({result.tobytes() for result in results}) > 3


@pytest.mark.parametrize("temperature", [100, 0.5, 0.001])
def test_rare_classes_are_drawn_with_the_stated_probabilities(temperature):
    # Columns: common, rare, absent, and tiny (nowhere above the threshold).
    pixels = np.array([[9000, 0, 0, 0], [5000, 4000, 0, 2], [8000, 100, 0, 40]])
    sampler = RareClassSampler(pixels, "abcd", temperature=temperature, min_pixels=3000)
    rng = np.random.default_rng(0)
    draws = [sampler(index, rng) for index in range(6000)]
    weights = np.exp(-pixels.sum(0) / pixels.sum() / temperature) * [1, 1, 0, 1]
    shares = np.bincount([wanted[0] for _, wanted in draws], minlength=4) / len(draws)
    np.testing.assert_allclose(shares, weights / weights.sum(), atol=0.025)
    allowed = {(0, (0, 1500)), (1, (0, 1500)), (2, (0, 1500)), (1, (1, 1500)), (2, (3, 10))}
    assert set(draws) <= allowed


def test_without_rare_class_sampling_each_epoch_shows_every_frame():
    frames = [EpochSampler(7, seed=1)(index, None)[0] for index in range(14)]
    assert sorted(frames[:7]) == sorted(frames[7:]) == list(range(7)) and frames[:7] != frames[7:]


def test_the_stream_is_the_same_for_any_start_workers_and_ranks():
    sources = [scan(generated_dataset(f"generated_{style}")) for style in ("fog", "night")]
    samples = training_samples(tiny_config("demo"), sources)
    whole = list(itertools.islice(samples.batches(4), 6))
    assert {"fog" in record["file_name"] for batch in whole for record in batch} == {True, False}
    halves = [samples.batches(4, start=3, rank=rank, ranks=2, workers=3) for rank in (0, 1)]
    for batch, first, second in zip(whole[3:], *halves, strict=False):
        for ours, theirs in zip(batch, first + second, strict=True):
            assert all(torch.equal(ours[key], theirs[key]) for key in ("image", "sem_seg"))
