"""Decoding and resizing, pixel for pixel against Pillow."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps, PngImagePlugin

ORIENTATION = 0x0112
ADAM7 = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2)]
CHANNELS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}  # by PNG colour type

needs_pass_order = pytest.mark.skipif(
    int(Image.__version__.split(".")[0]) < 13,
    reason="older Pillow orders its two resizing passes differently",
)


def noise(width=37, height=23, mode="RGB"):
    size = width * height * Image.getmodebands(mode)
    return Image.frombytes(mode, (width, height), np.random.default_rng(size).bytes(size))


def encode(image, kind, **options):
    out = io.BytesIO()
    image.save(out, kind, **options)
    return out.getvalue()


def pillow(data):
    return ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGB")


def chunk(name, data):
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def png_file(width, height, depth, colour, interlaced, rows, before=b"", after=b""):
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, interlaced))
    body = chunk(b"IDAT", zlib.compress(rows))
    return b"\x89PNG\r\n\x1a\n" + header + before + body + after + chunk(b"IEND", b"")


def png_of(samples, depth, colour, interlaced, **chunks):
    """Pillow writes neither interlaced files nor most depths."""
    rows = b""
    for x, y, dx, dy in ADAM7 if interlaced else [(0, 0, 1, 1)]:
        for row in samples[y::dy, x::dx]:
            bits = row.reshape(-1, 1) >> np.arange(depth)[::-1] & 1
            rows += b"\0" + np.packbits(bits).tobytes()
    return png_file(samples.shape[1], samples.shape[0], depth, colour, interlaced, rows, **chunks)


def exif_of(orientation, endian="<"):
    exif = Image.Exif()
    exif.endian = endian
    exif[0x010F], exif[ORIENTATION] = "a camera maker", orientation
    return exif.tobytes()


@pytest.fixture
def run(drive, tmp_path):
    def run(data, *resize, status=0):
        path = tmp_path / "picture.gif"  # the suffix must not matter
        path.write_bytes(data)
        return drive("image", path, *resize, status=status, encoding=None)

    return run


@pytest.fixture
def check(run):
    def check(data, expected=None, resize=()):
        done = run(data, *resize)
        assert done.stderr == b""
        expected = pillow(data) if expected is None else expected
        assert np.array_equal(Image.open(io.BytesIO(done.stdout)), expected), resize

    return check


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_jpeg(check, mode, progressive):
    for subsampling in range(3):
        check(encode(noise(mode=mode), "JPEG", progressive=progressive, subsampling=subsampling))


def test_jpeg_colour_transforms(check):
    check(encode(noise(), "JPEG", keep_rgb=True))
    ycck = bytearray(encode(noise(mode="CMYK"), "JPEG"))
    ycck[ycck.index(b"Adobe") + 11] = 2
    check(bytes(ycck))


@pytest.mark.parametrize("interlaced", [0, 1])
@pytest.mark.parametrize(
    "colour, depth",
    [(c, d) for c in (0, 3) for d in (1, 2, 4)] + [(c, 8) for c in CHANNELS] + [(2, 16), (4, 16), (6, 16)],
)
def test_png(check, colour, depth, interlaced):
    rng = np.random.default_rng(depth)
    samples = rng.integers(1 << depth, size=(19, 21, CHANNELS[colour]))
    before = chunk(b"gAMA", struct.pack(">I", 100000))
    before += chunk(b"PLTE", rng.bytes(3 << depth)) + chunk(b"tRNS", b"\x80\0") if colour == 3 else b""
    before += chunk(b"tRNS", b"\0\1" * CHANNELS[colour]) if colour in (0, 2) else b""
    data = png_of(samples, depth, colour, interlaced, before=before)
    image = Image.open(io.BytesIO(data))
    image.load()
    image.info.pop("transparency", None)  # Pillow warns that it drops it
    check(data, image.convert("RGB"))


def test_deep_grey_keeps_its_high_byte(check):
    samples = np.random.default_rng(0).integers(1 << 16, size=(9, 11, 1))
    check(png_of(samples, 16, 0, 0), np.repeat(samples >> 8, 3, axis=2))


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize("endian", "<>")
def test_exif_orientation(check, kind, endian):
    for orientation in range(10):
        check(encode(noise(), kind, exif=exif_of(orientation, endian)))


@pytest.mark.parametrize("xmp", ['<a tiff:Orientation="6"/>', "<tiff:Orientation>8</tiff:Orientation>"])
@pytest.mark.parametrize("exif", [b"", exif_of(1), exif_of(3)])
def test_xmp_orientation_yields_to_exif(check, xmp, exif):
    check(encode(noise(), "JPEG", xmp=xmp.encode(), exif=exif))
    info = PngImagePlugin.PngInfo()
    info.add_itxt("XML:com.adobe.xmp", xmp)
    check(encode(noise(), "PNG", pnginfo=info, exif=exif))


def test_orientation_in_other_png_chunks(check):
    exif = exif_of(6)
    profile = f"Raw profile type exif\0\nexif\n{len(exif)}\n{exif[:20].hex()}\n{exif[20:].hex()}\n".encode()
    for after in [chunk(b"eXIf", exif[6:]), chunk(b"tEXt", profile)]:
        data = png_of(np.asarray(noise()), 8, 2, 0, after=after)
        assert pillow(data).size == (23, 37)
        check(data)


@needs_pass_order
@pytest.mark.parametrize("resample", [2, 3])
def test_resize(check, resample):
    rng = np.random.default_rng(resample)
    cases = [(32, 32, 224, 224), (500, 375, 224, 224), (224, 224, 224, 224), (224, 90, 224, 224)]
    cases += [(90, 224, 224, 224), (1, 1, 9, 7), (300, 200, 1, 1), (2000, 3, 50, 50), (3, 2000, 50, 50)]
    cases += [(100, 150, 50, 50), (100, 151, 50, 50), (40, 51, 50, 50), (3, 400, 70, 401)]
    for width, height, *size in cases + rng.integers(1, 300, size=(100, 4)).tolist():
        image = noise(width, height)
        check(encode(image, "PNG", compress_level=0), image.resize(size, resample), (*size, resample))


@needs_pass_order
def test_photographs(check, shared):
    paths = sorted((shared / "data" / "imagenet-sample").glob("*/*.JPEG"))
    assert paths
    for path in paths:
        data = path.read_bytes()
        check(data, pillow(data).resize((224, 224), 2), (224, 224, 2))


@pytest.mark.parametrize("kind, options", [("JPEG", {}), ("JPEG", {"progressive": True}), ("PNG", {})])
def test_cut_off_file(run, kind, options):
    data = encode(noise(), kind, **options)
    for size in [*range(4, len(data), 97), len(data) - 3]:
        message = run(data[:size], status=1).stderr.decode()
        assert "picture.gif: " in message and message.count("\n") == 1
    assert "cut off" in message


def test_refusals(run):
    jpeg = encode(noise(), "JPEG", progressive=True)
    frame, scan = jpeg.index(b"\xff\xc2") + 5, jpeg.rindex(b"\xff\xda")
    for data, words in [
        (b"", "the file is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (encode(noise(), "GIF"), "not a JPEG or PNG"),
        (png_file(20000, 20000, 8, 2, 0, b""), "20000 x 20000 pixels is past the limit"),
        (png_file(2**31 - 1, 1, 8, 2, 0, b""), "past the limit"),
        (jpeg[:frame] + b"\xf0\0\xf0\0" + jpeg[frame + 4 :], "61440 x 61440 pixels is past the limit"),
        (jpeg[:scan] + jpeg[scan:-2] * 200 + jpeg[-2:], "limit of 100 scans"),
    ]:
        assert words in run(data, status=1).stderr.decode()
    assert b"resample 1 is not supported" in run(jpeg, 8, 8, 1, status=1).stderr
