import os
import struct
import sys
import zlib
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
from cases import Case
from PIL import Image

CASE = Case("k215_daily_images")
PIXELS = CASE.inputs[0].astype(np.uint8)


@pytest.fixture
def photos(cli):
    os.mkdir("photos")
    for name, pixels in zip(["a.png", "b.BMP", "c.tif"], PIXELS, strict=True):
        Image.fromarray(pixels).save(f"photos/{name}")
    Path("photos/notes.txt").write_text("no image")
    return "photos"


@pytest.fixture
def seen(cli, architecture):
    """What a model with an input of this shape is given."""

    def run(shape, *arguments):
        cli("run", architecture(shape, ("Dropout", "same", ["x"], {"rate": 0.5})), *arguments, "-o", "y.npy")
        return np.load("y.npy")

    return run


def test_a_folder_or_files_reach_the_model_unscaled(cli, photos):
    cli("run", CASE.path, photos, "-o", "y.npy")
    CASE.check(np.load("y.npy"))
    cli("run", CASE.path, "photos/c.tif", "photos/a.png", "-o", "y.npy")
    CASE.check(np.load("y.npy"), [2, 0])


def test_a_table_names_the_files_as_text(cli):
    Image.fromarray(PIXELS[0]).save("=1+1.png")
    header, row = cli("run", CASE.path, "=1+1.png").stdout.splitlines()
    assert header.startswith("file,pool_0_0_0,pool_0_0_1,")
    assert row.startswith("'=1+1.png,")


@pytest.mark.parametrize("mode", ["unit", "tf", "torch", "caffe"])
def test_scaling_as_keras_does(seen, photos, mode):
    expected = PIXELS / 255 if mode == "unit" else np.load(CASE.folder / "scaled.npz")[mode]
    np.testing.assert_allclose(
        seen([7, 6, 3], photos, "--scale", mode), expected, atol=1e-6 * abs(expected).max()
    )


def test_resizing_only_on_request(cli, seen):
    Image.fromarray(PIXELS[0].repeat(2, 0).repeat(3, 1)).save("big.png")
    assert "18 pixels wide and 14 high" in cli("run", CASE.path, "big.png", status=3).stderr
    np.testing.assert_array_equal(seen([7, 6, 3], "big.png", "--resize", "nearest"), PIXELS[:1])


def test_channels(seen, photos):
    np.testing.assert_array_equal(seen([3, 7, 6], photos), PIXELS.transpose(0, 3, 1, 2))
    np.testing.assert_allclose(seen([7, 6], photos), PIXELS @ [0.299, 0.587, 0.114], atol=0.51)
    deep = PIXELS[0, ..., 0].astype(np.uint16) * 200
    Image.fromarray(deep).save("deep.png")
    np.testing.assert_array_equal(seen([None, None, 1], "deep.png", "--bits", "all")[0, ..., 0], deep)


def test_images_of_several_sizes(cli, architecture):
    Image.fromarray(PIXELS[0]).save("a.png")
    Image.fromarray(PIXELS[1, :3]).save("b.png")
    model = architecture([None, None, 3], ("GlobalMaxPooling2D", "peak", ["x"], {}))
    cli("run", model, "a.png", "b.png", "-o", "y.npy")
    np.testing.assert_array_equal(np.load("y.npy"), [PIXELS[0].max((0, 1)), PIXELS[1, :3].max((0, 1))])
    model = architecture([None, None, 3], ("Dropout", "same", ["x"], {"rate": 0.5}))
    assert "no array holds them" in cli("run", model, "a.png", "b.png", "-o", "y.npy", status=3).stderr


def test_refusals(cli, photos, monkeypatch):
    first, *others = map(Image.fromarray, PIXELS)
    first.save("stack.tif", save_all=True, append_images=others)
    assert "holds 3 frames" in cli("run", CASE.path, "stack.tif", status=3).stderr
    Path("cut.png").write_bytes(Path("photos/a.png").read_bytes()[:80])
    assert "Cannot read cut.png" in cli("run", CASE.path, "cut.png", status=3).stderr
    monkeypatch.setitem(sys.modules, "PIL", None)
    assert "kerasimport[images]" in cli("run", CASE.path, photos, status=4).stderr


def test_every_picture_in_a_folder_and_below_gives_a_row(cli, seen):
    pillow_heif.register_heif_opener()
    names = ["a.jfif", "b.jpe", "c.avif", "d.HEIC", "e.tga", "no_suffix", "sub/deeper/f.png", "sub/g.jp2"]
    os.makedirs("all/sub/deeper")
    for number, name in enumerate(names):
        Image.new("RGB", (16, 16), (number * 30,) * 3).save(f"all/{name}", None if "." in name else "PNG")
    os.symlink("..", "all/sub/up")
    for name in ("labels.csv", "._a.jpg"):
        Path("all", name).write_text("1,2")
    np.testing.assert_allclose(seen([16, 16, 3], "all").mean((1, 2, 3)), np.arange(8) * 30, atol=3)
    assert "Left out 2 files" in cli("run", "model.json", "all", "-o", "y.npy").stderr
    Path("all/sub/h.jpg").write_text("no picture")
    assert "Cannot read all/sub/h.jpg" in cli("run", "model.json", "all", status=3).stderr


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "avif", "heic"])
def test_exif_orientation(seen, suffix, orientation):
    pillow_heif.register_heif_opener()
    stored = np.kron([[0, 50, 100], [150, 200, 250]], np.ones((16, 16))).astype(np.uint8)
    # From the EXIF standard: which sides of the scene the first row and the first column show.
    upright = stored.T if orientation > 4 else stored
    upright = upright[::-1] if orientation in (3, 4, 7, 8) else upright
    upright = upright[:, ::-1] if orientation in (2, 3, 6, 7) else upright
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(stored).convert("RGB").save(f"a.{suffix}", exif=exif.tobytes())
    assert abs(seen(upright.shape, f"a.{suffix}")[0] - upright).mean() < 4
    assert abs(seen(stored.shape, f"a.{suffix}", "--no-exif")[0] - stored).mean() < 4


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_ink_on_a_transparent_picture(cli, seen, mode):
    ink = np.eye(4, dtype=np.uint8) * 255
    for shade, expected in ((0, 255 - ink), (255, ink)):
        Image.fromarray(np.dstack([*[np.full_like(ink, shade)] * 3, ink])).convert(mode).save("a.png")
        np.testing.assert_array_equal(seen([4, 4], "a.png")[0], expected)


def test_light_colours_get_no_background_by_guess(cli, architecture):
    Image.fromarray(np.uint8([[[255, 255, 0, 255], [0, 0, 0, 0]]])).save("a.png")
    model = architecture([1, 2, 3], ("Flatten", "y", ["x"], {}))
    assert "--background" in cli("run", model, "a.png", status=3).stderr


def test_a_background_with_two_readings(cli, seen):
    Image.fromarray(np.uint8([[[0, 255], [255, 255], [77, 0]]])).save("a.png")
    for background, behind in (("white", 255), ("black", 0), ("none", 77)):
        assert seen([1, 3], "a.png", "--background", background).tolist() == [[[0, 255, behind]]]
    assert "--background white or black" in cli("run", "model.json", "a.png", status=3).stderr


def test_sixteen_bits_have_one_scale(cli, seen):
    grey = PIXELS[0, ..., 0]
    deep = grey.astype(">u2") * 257
    Image.fromarray(grey).save("shallow.png")
    Image.fromarray(deep.astype(np.uint16)).save("grey.png")
    Image.fromarray(deep.astype(np.uint16)).save("grey.tif")
    Path("colour.ppm").write_bytes(b"P6 6 7 65535\n" + np.dstack([deep] * 3).astype(">u2").tobytes())
    lines = b"".join(b"\0" + np.repeat(row, 3).astype(">u2").tobytes() for row in deep)
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", 6, 7, 16, 2, 0, 0, 0),
        b"IDAT" + zlib.compress(lines),
        b"IEND",
    ]
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    Path("colour.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))
    files = ["grey.png", "grey.tif", "colour.ppm", "colour.png"]
    np.testing.assert_array_equal(seen([7, 6], "shallow.png", *files, "--bits", 8), [grey] * 5)
    np.testing.assert_allclose(seen([7, 6], "shallow.png", *files, "--scale", "unit"), [grey / 255] * 5, 1e-6)
    for file in files:
        assert "--bits 8 or --bits all" in cli("run", "model.json", file, status=3).stderr
    assert "--bits 8" in cli("run", "model.json", "colour.png", "--bits", "all", status=3).stderr
    mixed = cli("run", "model.json", "grey.png", "shallow.png", "--bits", "all", status=3)
    assert "different scales" in mixed.stderr
