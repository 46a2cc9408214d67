import os
import sys
from pathlib import Path

import numpy as np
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
    np.testing.assert_array_equal(seen([None, None, 1], "deep.png")[0, ..., 0], deep)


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
