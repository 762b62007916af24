import io

import numpy as np
import pytest
from PIL import Image, ImageOps

from modelet.adapters import image
from modelet.limits import LIMITS
from tests.support.adapters import as_b64, encoded, plain, write_json
from tests.support.models import identity, write_model

PIXELS = {"resize": "Stretch", "channelOrder": "RGB", "interpolation": "Nearest"}
RED, BLUE, WHITE = [255, 0, 0], [0, 0, 255], [255, 255, 255]
IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}


@pytest.fixture
def pixels(serve, tmp_path):
    """What a model that takes 4 by 4 uint8 pixels is given."""

    def pixels(content, shape="[N, 4, 4, 3]", **settings):
        write_model(tmp_path, identity("uint8", shape))
        return serve({"image": PIXELS | settings}).ask(content=content)["outputs"][0][0]

    return pixels


def test_a_scale_that_the_inputs_type_cannot_hold_is_refused(refusal, tmp_path):
    write_model(tmp_path, identity("float16", "[N, 4, 4, 3]"))
    settings = PIXELS | {"mean": [0.0] * 3, "std": [1e-6] * 3}
    assert "beyond the range of float16" in refusal({"image": settings})


def halves(size=(8, 4)):
    """Red on the left, and blue on the right."""
    picture = plain("blue", size)
    picture.paste("red", (0, 0, size[0] // 2, size[1]))
    return picture


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "WEBP"])
def test_each_format_comes_as_bytes_or_as_b64(serve, tmp_path, kind):
    write_model(tmp_path, identity("uint8", "[N, 4, 4, 3]"))
    client, content = serve({"image": PIXELS}), encoded(plain((200, 100, 50), (16, 16)), kind)
    answer = client.ask(content=content, headers={"content-type": f"image/{kind.lower()}"})
    assert answer["outputs"][0][0][0][0] == pytest.approx([200, 100, 50], abs=3)
    assert client.ask(content=content) == client.ask(as_b64(content)) == answer


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "WEBP"])
def test_exif_rotation_is_applied(pixels, kind):
    exif = Image.Exif()
    exif[0x0112] = 6  # Turn it clockwise, so that its left becomes its top.
    rows = np.array(pixels(encoded(halves((64, 32)), kind, exif=exif)))
    assert np.abs(rows[0] - RED).max() < 10
    assert np.abs(rows[3] - BLUE).max() < 10


def _with_clear_palette():
    picture = plain(0, mode="P")
    picture.putpalette([9, 9, 9])
    picture.info["transparency"] = 0
    return picture


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (encoded(plain(70, mode="L")), [70] * 3),
        (encoded(plain(1, mode="1")), WHITE),
        (encoded(plain(0x4000, mode="I;16")), [64] * 3),
        (encoded(plain((10, 20, 30, 0), mode="RGBA")), WHITE),
        (encoded(plain((0, 0, 0, 128), mode="RGBA")), [127] * 3),
        (encoded(plain((0, 0), mode="LA")), WHITE),
        (encoded(_with_clear_palette()), WHITE),
        (encoded(plain((0, 255, 255, 0), mode="CMYK"), "JPEG"), RED),
    ],
)
def test_grey_is_repeated_and_transparency_lies_on_white(pixels, content, expected):
    assert pixels(content)[0][0] == expected


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P", "I;16", "1"])
@pytest.mark.parametrize("tile", [5, 30])
def test_a_picture_is_the_same_however_it_is_cut_into_tiles(monkeypatch, mode, tile):
    noise = Image.frombytes(mode, (13, 7), np.random.default_rng(0).bytes(4 * 13 * 7))
    if mode == "P":
        noise.putpalette(range(256), "RGBA")
    content = encoded(noise)
    whole = image.decode(content, grey=False).tobytes()

    monkeypatch.setattr(image, "_TILE_PIXELS", tile)

    assert image.decode(content, grey=False).tobytes() == whole


def test_a_grey_model_gets_one_channel(pixels):
    assert pixels(encoded(plain("lime")), "[N, 1, 4, 4]") == [[[150] * 4] * 4]


def test_layout_order_and_means_are_honoured(serve, tmp_path):
    write_model(tmp_path, identity("float", "[N, 3, 2, 2]"))
    settings = {**PIXELS, "channelOrder": "BGR", "scale": 1, "mean": [1, 2, 3], "std": [1, 2, 4]}
    planes = serve({"image": settings}).ask(content=encoded(plain((43, 22, 11))))["outputs"][0][0]
    assert planes == [[[10] * 2] * 2] * 3


def test_a_picture_is_held_to_the_limit_on_pixels(serve, tmp_path, monkeypatch):
    write_model(tmp_path, identity("uint8", "[N, 4, 4, 3]"))
    client = serve({"image": PIXELS})
    monkeypatch.setattr(LIMITS, "image_pixels", 100)

    fits, over = (
        client.post("/v1/serving", content=encoded(plain("red", (10, height))))
        for height in (10, 11)
    )

    assert (fits.status_code, over.status_code) == (200, 413)
    assert "100 pixels (spec.limits.maxImagePixels)" in over.text


def test_each_way_to_resize(pixels):
    wide = plain("lime", (16, 4))
    wide.paste(halves((4, 4)), (6, 0))
    assert pixels(encoded(halves())) == [[RED, RED, BLUE, BLUE]] * 4
    assert pixels(encoded(wide), resize="CenterCrop") == [[RED, RED, BLUE, BLUE]] * 4
    framed = plain("lime", (8, 8))
    framed.paste("red", (2, 2, 6, 6))
    assert pixels(encoded(framed), resize="CenterCrop", shortestEdge=8) == [[RED] * 4] * 4
    grey, row = [[114] * 3] * 4, [RED, RED, BLUE, BLUE]
    assert pixels(encoded(halves()), resize="Letterbox", padValue=114) == [grey, row, row, grey]


@pytest.mark.parametrize("resize", ["Stretch", "CenterCrop", "Letterbox"])
def test_a_thin_strip_is_no_trouble(pixels, resize):
    shape = "[N, 64, 64, 3]"
    assert RED in pixels(encoded(plain("red", (1, 60_000))), shape, resize=resize)[2]


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        (
            {"feature_extractor_type": "ConvNextFeatureExtractor", "size": 224, "crop_pct": 0.875},
            {"resize": "CenterCrop", "shortestEdge": 256},
        ),
        ({"image_processor_type": "ViTImageProcessor", "size": 224}, {"resize": "Stretch"}),
        (
            {"image_processor_type": "CLIPImageProcessorFast", "size": 224, "crop_size": 224},
            {"resize": "CenterCrop", "shortestEdge": 224, "interpolation": "Bicubic"},
        ),
    ],
)
def test_the_preprocessors_file_is_read_as_its_class_reads_it(serve, tmp_path, config, expected):
    write_model(tmp_path, identity("float", "[N, C, H, W]"))
    write_json(tmp_path, "preprocessor_config.json", config | IMAGENET)
    settled = serve({"image": {}}).manager.catalog.first.adapter.spec.input.image.as_written()
    shared = {"size": {"height": 224, "width": 224}, "mean": IMAGENET["image_mean"]}
    assert settled.items() >= (shared | expected).items()


def test_nothing_is_guessed(refusal, tmp_path):
    write_model(tmp_path, identity("float", "[N, C, H, W]"))
    assert "'size', 'resize', 'layout', 'channelOrder', 'mean', 'std'" in refusal({"image": {}})
    unknown = {"image_processor_type": "DonutImageProcessor", "size": {"height": 8, "width": 8}}
    write_json(tmp_path, "preprocessor_config.json", unknown | IMAGENET)
    assert "set 'size', 'resize' as" in refusal({"image": {}})


def test_settings_that_the_model_cannot_take_stop_the_start(refusal, tmp_path):
    write_model(tmp_path, identity("uint8", "[N, 4, 4, 3]"))
    assert "5 by 4" in refusal({"image": PIXELS | {"size": {"height": 5, "width": 4}}})
    assert "remove 'mean'" in refusal({"image": PIXELS | {"mean": [1]}})
    assert "at least 4" in refusal({"image": PIXELS | {"resize": "CenterCrop", "shortestEdge": 3}})
    write_model(tmp_path, identity("float", "[N, 4]"))
    assert "four dimensions" in refusal({"image": PIXELS})


def test_what_is_no_whole_picture_is_refused(serve, tmp_path):
    write_model(tmp_path, identity("uint8", "[N, 4, 4, 3]"))
    client = serve({"image": PIXELS})
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8))
    for kind in ("PNG", "JPEG", "WEBP"):
        assert "cut short" in client.ask(as_b64(encoded(noise, kind)[:-500]), 400)
    assert "not a JPEG, PNG or WebP" in client.ask(as_b64(encoded(noise, "GIF")), 400)
    animation = encoded(plain("red"), save_all=True, append_images=[plain("blue")])
    assert "animation" in client.ask(as_b64(animation), 400)
    assert "pixels" in client.ask(as_b64(encoded(plain(0, (8200, 8200), "1"))), 413)
    assert "base64" in client.ask({"image": {"b64": "?"}}, 400)
    assert '{"b64"' in client.ask({"image": "cat.png"}, 400)
    assert "--data-binary" in client.ask(status=400, files={"file": encoded(noise)})


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_picture_is_turned_upright_though_another_of_its_tags_has_the_wrong_type(orientation):
    exif = Image.Exif()
    exif.update({0x0112: orientation, 0x011A: 72.0})
    pixels = np.arange(24, dtype=np.uint8).reshape(2, 4, 3) * 10
    sound = encoded(Image.fromarray(pixels), "WEBP", lossless=True, exif=exif)
    resolution_as_text = sound.replace(b"\x01\x1a\x00\x05", b"\x01\x1a\x00\x02")
    assert resolution_as_text != sound

    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(sound)))
    assert np.array_equal(image.decode(resolution_as_text, grey=False), upright)
