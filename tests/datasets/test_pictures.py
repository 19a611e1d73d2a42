import numpy as np
import pytest
from PIL import Image
from support.signatures import signature

from quantir import QuantirError
from quantir.frontends.data import ImageFolder, batches

GREY = np.random.default_rng(0).integers(0, 256, (6, 8), "uint8")
RGB = np.stack([GREY, GREY // 2, 255 - GREY], -1)


def load(data, *shape):
    return np.concatenate([batch.arrays["x"] for batch in batches(data, signature(x=shape))])


def test_defaults_are_those_of_imagenet(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "a.png")
    expected = (RGB / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    np.testing.assert_allclose(load(tmp_path, 1, 6, 8, 3)[0], expected, atol=1e-6)
    np.testing.assert_allclose(load(tmp_path, 1, 3, 6, 8)[0], expected.transpose(2, 0, 1), atol=1e-6)
    assert "0.485" in batches(tmp_path, signature(x=(1, 3, 6, 8))).preprocessing


def test_a_large_picture_is_scaled_and_its_centre_cut(tmp_path):
    picture = Image.fromarray(np.random.default_rng(0).integers(0, 256, (75, 100, 3), "uint8"))
    picture.save(tmp_path / "a.png")
    expected = picture.resize((42, 32), Image.Resampling.BILINEAR).crop((7, 2, 35, 30))
    np.testing.assert_allclose(load(tmp_path, 1, 28, 28, 3, np.uint8)[0].astype(int), expected, atol=1)


def test_every_kind_of_picture_gives_the_same_pixels(tmp_path):
    grey, turned = Image.fromarray(GREY), Image.Exif()
    turned[0x0112] = 6
    (tmp_path / "class é").mkdir()
    grey.save(tmp_path / "grey.PNG")
    grey.convert("RGBA").save(tmp_path / "class é" / "alpha.png")
    grey.convert("CMYK").save(tmp_path / "print.TIFF")
    grey.convert("P").save(tmp_path / "palette.gif")
    Image.fromarray(GREY.astype("uint16") * 257).save(tmp_path / "deep.png")
    grey.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.png", exif=turned)
    for stray in ("Thumbs.db", "labels.txt", "._grey.png"):
        (tmp_path / stray).write_text("stray")
    np.save(tmp_path / "labels.npy", np.arange(6))
    found = load(tmp_path, 1, 3, 6, 8, np.uint8)
    np.testing.assert_array_equal(found, np.broadcast_to(GREY, (6, 3, 6, 8)))


@pytest.mark.parametrize("name", ["photo.png", "more"])
def test_a_link_out_of_the_folder_is_refused(tmp_path, name):
    for folder in ("data", "private/more"):
        (tmp_path / folder).mkdir(parents=True)
    for file in ("data/a.png", "private/photo.png", "private/more/b.png"):
        Image.fromarray(RGB).save(tmp_path / file)
    (tmp_path / "data" / name).symlink_to(tmp_path / "private" / name)
    with pytest.raises(QuantirError, match=f"{name}: this link leads outside the data folder"):
        load(tmp_path / "data", 1, 6, 8, 3)


def test_links_that_stay_inside_or_that_the_user_names_are_followed(tmp_path):
    (data := tmp_path / "data").mkdir()
    Image.fromarray(RGB).save(data / "a.png")
    (data / "b.png").symlink_to("a.png")
    (data / "again").symlink_to(".")
    (data / "README.md").symlink_to(tmp_path / "notes.md")
    (tmp_path / "latest").symlink_to(data)
    (tmp_path / "one.png").symlink_to(data / "a.png")
    assert len(load(tmp_path / "latest", 1, 6, 8, 3)) == 2
    assert len(load(tmp_path / "one.png", 1, 6, 8, 3)) == 1


def test_options(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "a.png")
    folder = ImageFolder(tmp_path, mean=0.5, std=(1, 2, 4), bgr=True, size=(6, 8))
    np.testing.assert_allclose(load(folder, "n", "h", "w", 3)[0], (RGB[..., ::-1] / 255 - 0.5) / (1, 2, 4), atol=1e-6)
    np.testing.assert_array_equal(load(ImageFolder(tmp_path, resize=6), 1, 4, 4, 3, np.uint8)[0], RGB[1:5, 2:6])
    assert load(ImageFolder(tmp_path, stretch=True), 1, 1, 5, 9).shape == (1, 1, 5, 9)


@pytest.mark.parametrize(
    ("options", "shape", "message"),
    [
        ({}, (1, 16), "pictures need a model"),
        ({"mean": (1, 1)}, (1, 3, 6, 8), "one for each of the 3"),
        ({"mean": 127}, (1, 3, 6, 8), "divide mean and std by 255"),
        ({"std": 0}, (1, 3, 6, 8), "std must be positive"),
        ({"resize": 2}, (1, 3, 6, 8), "at least 6"),
        ({"size": (4, 4)}, (1, 3, 6, 8), "contradicts"),
        ({"mean": 0}, (1, 3, 6, 8, np.uint8), "integer pixels"),
    ],
)
def test_bad_options(options, shape, message, tmp_path):
    Image.fromarray(RGB).save(tmp_path / "a.png")
    with pytest.raises(QuantirError, match=message):
        load(ImageFolder(tmp_path, **options), *shape)


def test_bad_folders(tmp_path):
    with pytest.raises(QuantirError, match="holds no samples"):
        load(tmp_path, 1, 3, 6, 8)
    (tmp_path / "cut.jpg").write_bytes(b"\xff\xd8\xff")
    with pytest.raises(QuantirError, match=r"cut\.jpg: cannot read the picture"):
        load(tmp_path, 1, 3, 6, 8)
    np.save(tmp_path / "x.npy", np.ones((2, 3, 6, 8)))
    with pytest.raises(QuantirError, match="both pictures and samples"):
        load(tmp_path, 1, 3, 6, 8)
    with pytest.raises(QuantirError, match="leave out the options"):
        load(ImageFolder(tmp_path / "x.npy", mean=0), 1, 3, 6, 8)
