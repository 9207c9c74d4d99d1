import numpy as np
import pytest
from PIL import Image

from tests.helpers import noise, save
from tqdm_seg import UserError
from tqdm_seg.data.images import checked_shape, read_image

RGB = noise(9, 12) // 64 * 64
GREY = np.dstack([RGB[..., 0]] * 3)


@pytest.mark.parametrize(
    ("name", "image", "expected"),
    [
        ("grey.png", Image.fromarray(GREY[..., 0]), GREY),
        ("grey alpha.png", Image.fromarray(GREY[..., 0]).convert("LA"), GREY),
        ("16-bit.png", Image.fromarray(GREY[..., 0].astype(np.uint16) * 257), GREY),
        ("16-bit.tif", Image.fromarray(GREY[..., 0].astype(np.uint16) * 257), GREY),
        ("palette.png", Image.fromarray(RGB).quantize(), RGB),
        ("alpha.png", Image.fromarray(RGB).convert("RGBA"), RGB),
        ("cmyk.tif", Image.fromarray(RGB).convert("CMYK"), RGB),
        ("lossless.webp", Image.fromarray(RGB), RGB),
    ],
)
def test_formats_give_the_pixels_of_their_clean_counterparts(name, image, expected, tmp_path):
    image.save(tmp_path / name, lossless=True)
    assert np.array_equal(read_image(tmp_path / name), expected)
    assert np.array_equal(read_image(image), expected)


@pytest.mark.parametrize("suffix", ["png", "webp", "tif", "jpg"])
@pytest.mark.parametrize(("orientation", "turns"), [(6, 1), (3, 2), (8, 3)])
def test_exif_rotation(suffix, orientation, turns, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = orientation
    options = {"exif": exif, "lossless": True} | ({"quality": 100} if suffix == "jpg" else {})
    path = save(tmp_path / f"a.{suffix}", np.rot90(GREY, turns), **options)
    np.testing.assert_allclose(read_image(path), GREY, atol=2 if suffix == "jpg" else 0)
    assert checked_shape(path) == (9, 12)


def test_a_transparent_background_is_white():
    drawing = np.zeros((2, 2, 4), np.uint8)
    drawing[0, 0, 3] = 255
    assert read_image(drawing)[..., 0].tolist() == [[0, 255], [255, 255]]


@pytest.mark.parametrize("side", [12500, 20000])
def test_too_many_pixels_are_refused_before_decoding(side, tmp_path):
    (tmp_path / "huge.ppm").write_bytes(f"P6 {side} {side} 255 ".encode())  # a header alone
    with pytest.raises(UserError, match="huge.ppm.*150,000,000 pixels"):
        read_image(tmp_path / "huge.ppm")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (RGB / 255, "ambiguous"),
        (RGB.transpose(2, 0, 1), "must be"),
        (RGB[:0], "12x0"),
        (7, "not int"),
    ],
)
def test_unclear_arrays_are_refused(source, message):
    with pytest.raises(UserError, match=message):
        read_image(source)
