import numpy as np
import pytest
from PIL import Image

from pvc.data.images import class_folders, list_images, read_image
from pvc.errors import Refusal

GREY = np.arange(0, 240, 20, dtype=np.uint8).reshape(3, 4)
RGB = GREY[..., None].repeat(3, axis=2)


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("grey.PNG", Image.fromarray(GREY)),
        ("alpha.png", Image.fromarray(RGB).convert("RGBA")),
        ("grey with alpha.png", Image.fromarray(GREY).convert("LA")),
        ("palette.gif", Image.fromarray(GREY).convert("P")),
        ("16 bits.png", Image.fromarray(GREY.astype(np.uint16) * 257)),
        ("16 bits.tif", Image.fromarray(GREY.astype(np.uint16) * 257)),
        ("float.tiff", Image.fromarray(GREY.astype(np.float32) / 255)),
        ("画像.Bmp", Image.fromarray(RGB)),
    ],
)
def test_every_way_to_save_a_picture_gives_the_same_pixels(tmp_path, name, image):
    image.save(tmp_path / name)
    assert list_images(tmp_path) == [tmp_path / name]
    assert np.array_equal(read_image(tmp_path / name), RGB)


def test_a_phones_rotation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(RGB)).save(tmp_path / "turned.png", exif=exif)
    assert np.array_equal(read_image(tmp_path / "turned.png"), RGB)


def test_a_broken_image_is_named(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (64, 64), np.uint8)
    Image.fromarray(noise).save(path := tmp_path / "a.jpg")
    whole = path.read_bytes()
    for content, cause in (
        (whole[:-900], "is broken"),
        (b"", "not an image"),
        (b"<html>", "not an"),
    ):
        path.write_bytes(content)
        with pytest.raises(Refusal, match=f"a.jpg: .*{cause}"):
            read_image(path)


@pytest.mark.filterwarnings("ignore:Image size")
def test_a_false_size_takes_no_memory(tmp_path):
    (path := tmp_path / "huge.pgm").write_bytes(b"P5 12000 12000 255 ")
    with pytest.raises(Refusal, match="scale it down"):
        read_image(path)


def test_folders_hold_what_peoples_folders_hold(tmp_path):
    names = ["b/10.JPG", "b/2.png", "b/day 2/1.jpeg", "b/._2.png", "b/.DS_Store", "b/Thumbs.db"]
    for name in [*names, "__MACOSX/b/2.png", ".ipynb_checkpoints/1.png", "a/notes.txt"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "b/again").symlink_to(tmp_path / "b")
    found = [tmp_path / name for name in ("b/2.png", "b/10.JPG", "b/day 2/1.jpeg")]
    assert class_folders(tmp_path) == {"a": [], "b": found}
