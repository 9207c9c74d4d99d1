import random

import pytest
import torch

from tqdm_seg.inference.predictor import Protocol
from tqdm_seg.inference.sliding_window import best_classes, slide, window_starts
from tqdm_seg.modeling.layers import resize


def test_the_published_window_counts():
    assert window_starts(2048, 512, 341) == [0, 341, 682, 1023, 1364, 1536]
    assert [len(window_starts(side, 512, 341)) for side in (1024, 1280, 720, 512, 7)] == [
        3,
        4,
        2,
        1,
        1,
    ]


def test_windows_cover_every_pixel_and_average_exactly():
    for seed in range(60):
        draw = random.Random(seed)
        window = draw.randint(4, 24)
        image = torch.rand(3, draw.randint(1, 50), draw.randint(1, 50))
        stride, batch = draw.randint(window // 2, window), draw.randint(1, 5)
        scores = slide(lambda windows: windows, image, window=window, stride=stride, batch=batch)
        torch.testing.assert_close(scores, image)


def test_banded_labels_equal_resizing_and_argmax():
    for seed in range(30):
        draw = random.Random(seed)
        scores = torch.rand(draw.choice([1, 19, 255]), draw.randint(1, 30), draw.randint(1, 30))
        shape = draw.choice([scores.shape[1:], (draw.randint(1, 200), draw.randint(1, 200))])
        full = resize(scores[None], shape)[0]
        chosen = full.gather(0, best_classes(scores, shape).long()[None])[0]
        torch.testing.assert_close(chosen, full.amax(0))
    assert not best_classes(torch.zeros(5, 3, 3), (3, 3)).any()


@pytest.mark.parametrize(
    ("protocol", "shape", "expected"),
    [
        (Protocol(), (4000, 6000), (1024, 1536)),
        (Protocol(), (720, 1280), (720, 1280)),
        (Protocol(), (31, 47), (512, 776)),
        (Protocol(), (2, 9000), (1, 2048)),
        (Protocol(size=None), (31, 47), (31, 47)),
        (Protocol(fill_size=True), (600, 800), (1024, 1365)),
        (Protocol(fill_size=True), (800, 600), (1365, 1024)),
    ],
)
def test_working_sizes(protocol, shape, expected):
    assert protocol.working_shape(*shape) == expected
