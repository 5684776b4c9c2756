"""Encodings of one image, and the isolation of decoders that crash."""

import os
import shutil
import struct
import subprocess
import sys
import zlib

import numpy as np
import pydicom
import pytest
from commands import CHECKOUT
from dicom_files import (
    GRADIENT,
    SHAPE,
    compress_with_gdcm,
    create_dataset,
    render_dataset,
    scale_min_max,
    set_codestream,
)
from PIL import Image
from pydicom import uid
from pydicom.encaps import generate_frames

from equisurv.core.errors import InputError
from equisurv.io import dicom_worker
from equisurv.io.pixels import read_batches, read_pixels

# GRADIENT, encoded by libjpeg-turbo and OpenJPH.
CODESTREAMS = CHECKOUT / "tests/fixtures/codestreams"
EXPECTED = scale_min_max(GRADIENT)
LOSSLESS_SYNTAXES = [uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEG2000Lossless]


@pytest.mark.parametrize("syntax", [*LOSSLESS_SYNTAXES, uid.RLELossless])
def test_lossless_compression(tmp_path, syntax):
    dataset = compress_with_gdcm(create_dataset(), syntax, tmp_path / "image.dcm")
    assert dataset.file_meta.TransferSyntaxUID == syntax
    np.testing.assert_allclose(render_dataset(dataset, tmp_path), EXPECTED, atol=0.51)


@pytest.mark.parametrize(
    ("name", "syntax", "bits_stored"),
    [
        ("gradient_12_bit.jpg", uid.JPEGExtended12Bit, 12),
        ("gradient_16_bit.jhc", uid.HTJ2KLossless, 16),
        ("gradient_16_bit.jhc", uid.HTJ2K, 12),
    ],
)
def test_12_bit_jpeg_and_htj2k(tmp_path, name, syntax, bits_stored):
    dataset = create_dataset(bits_stored=bits_stored)
    set_codestream(dataset, (CODESTREAMS / name).read_bytes(), syntax)
    np.testing.assert_allclose(render_dataset(dataset, tmp_path), EXPECTED, atol=1)


def test_jpeg_ringing_does_not_wrap(tmp_path):
    values = np.full(SHAPE, 4095, np.uint16)
    values[3:13, 5:14] = 0
    dataset = compress_with_gdcm(create_dataset(values), uid.JPEGExtended12Bit, tmp_path / "a.dcm")
    np.testing.assert_allclose(render_dataset(dataset, tmp_path), scale_min_max(values), atol=3)


def test_missing_decoder_is_named(tmp_path):
    if pydicom.pixels.get_decoder(uid.HTJ2K).is_available:
        pytest.skip("pylibjpeg-openjpeg is installed")
    dataset = create_dataset(np.dstack([GRADIENT] * 3), "RGB")
    set_codestream(dataset, (CODESTREAMS / "gradient_16_bit.jhc").read_bytes(), uid.HTJ2K)
    with pytest.raises(InputError, match="pip install pylibjpeg pylibjpeg-openjpeg"):
        render_dataset(dataset, tmp_path)


@pytest.mark.parametrize("name", ["image.dcm", "IM0001"])
@pytest.mark.parametrize("removed_bytes", [128, 132])
def test_file_without_preamble(tmp_path, name, removed_bytes):
    path = tmp_path / name
    create_dataset().save_as(path, enforce_file_format=True)
    path.write_bytes(path.read_bytes()[removed_bytes:])
    np.testing.assert_allclose(read_pixels(path, SHAPE)[..., 0], EXPECTED, atol=0.51)


@pytest.mark.parametrize(
    ("implicit_vr", "little_endian"), [(True, True), (False, True), (False, False)]
)
def test_file_without_meta_information(tmp_path, implicit_vr, little_endian):
    dataset = create_dataset(GRADIENT if little_endian else GRADIENT.byteswap(), bits_stored=16)
    del dataset.file_meta
    dataset.save_as(tmp_path / "IM0001", implicit_vr=implicit_vr, little_endian=little_endian)
    np.testing.assert_allclose(read_pixels(tmp_path / "IM0001", SHAPE)[..., 0], EXPECTED, atol=0.51)


@pytest.mark.parametrize("syntax", LOSSLESS_SYNTAXES)
@pytest.mark.parametrize(("rows", "columns"), [(32, 24), (8, 24), (24, 16)])
def test_wrong_dimensions_are_reported(tmp_path, syntax, rows, columns):
    dataset = compress_with_gdcm(create_dataset(), syntax, tmp_path / "image.dcm")
    dataset.Rows = rows
    dataset.Columns = columns
    with pytest.raises(InputError, match=rf"image\.dcm.*Rows={rows}.*16 rows and 24 columns"):
        render_dataset(dataset, tmp_path)


def test_truncated_codestream_is_reported(tmp_path):
    dataset = compress_with_gdcm(create_dataset(), uid.JPEG2000Lossless, tmp_path / "image.dcm")
    codestream = next(generate_frames(dataset.PixelData, number_of_frames=1))
    set_codestream(dataset, codestream[:60], uid.JPEG2000Lossless)
    with pytest.raises(InputError, match=r"image\.dcm.*pixel data is damaged"):
        render_dataset(dataset, tmp_path)


def test_undeclared_frames_are_not_color_channels(tmp_path):
    with pytest.raises(InputError, match="2 frames"):
        render_dataset(create_dataset(Rows=8), tmp_path)


def test_decoder_crash_names_the_file_and_spares_the_batch(tmp_path, capfd):
    paths = [tmp_path / name for name in ("before.dcm", "damaged.dcm", "after.dcm")]
    dataset = compress_with_gdcm(create_dataset(), uid.JPEGLSLossless, paths[0])
    shutil.copy(paths[0], paths[2])
    dataset.SamplesPerPixel = 3
    dataset.PhotometricInterpretation = "RGB"
    dataset.save_as(paths[1])
    ((before, damaged, after),) = read_batches([paths], SHAPE, 1)
    with pytest.raises(InputError, match=r"damaged\.dcm cannot be read: its decoder crashed"):
        damaged.result()
    for future in (before, after):
        np.testing.assert_allclose(future.result()[..., 0], EXPECTED, atol=0.51)
    assert capfd.readouterr().err == ""


def test_worker_is_reused_and_its_death_is_not_blamed_on_a_file(tmp_path):
    dicom_worker.close_idle_workers()
    for _ in range(3):
        render_dataset(create_dataset(), tmp_path)
    idle_workers = dicom_worker._idle_workers[os.getpid()]
    assert idle_workers.qsize() == 1
    worker = idle_workers.get()
    worker.process.kill()
    idle_workers.put(worker)
    np.testing.assert_allclose(render_dataset(create_dataset(), tmp_path), EXPECTED, atol=0.51)


def test_script_without_main_guard_runs_once(tmp_path):
    create_dataset().save_as(tmp_path / "image.dcm", enforce_file_format=True)
    (tmp_path / "script.py").write_text(
        "from pathlib import Path\n"
        "from equisurv.io.pixels import read_pixels\n"
        "print(read_pixels(Path('image.dcm'), (4, 4)).shape)\n"
    )
    command = [sys.executable, "-W", "error", "script.py"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert (result.stdout, result.stderr) == ("(4, 4, 3)\n", "")


def write_16_bit_png(path, samples):
    """Pillow cannot write several 16-bit channels."""
    height, width, channel_count = samples.shape
    color_type = {2: 4, 3: 2, 4: 6}[channel_count]
    scanlines = b"".join(b"\0" + row.astype(">u2").tobytes() for row in samples)
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 16, color_type, 0, 0, 0),
        b"IDAT" + zlib.compress(scanlines),
        b"IEND",
    ]
    content = b"\x89PNG\r\n\x1a\n"
    for chunk in chunks:
        content += struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    path.write_bytes(content)


@pytest.mark.parametrize("bit_depth", [8, 10, 12, 14])
@pytest.mark.parametrize("layout", ["LA", "RGB", "RGBA"])
def test_16_bit_png_with_unused_bits(tmp_path, layout, bit_depth):
    gray = (GRADIENT * 2.0 ** (bit_depth - 12)).astype(np.uint16)
    channels = {"L": gray, "R": gray, "G": gray // 2, "B": gray[::-1], "A": gray * 0 + 65535}
    write_16_bit_png(tmp_path / "image.png", np.dstack([channels[name] for name in layout]))
    colors = np.dstack([channels[name] for name in ("LLL" if layout == "LA" else "RGB")])
    np.testing.assert_allclose(
        read_pixels(tmp_path / "image.png", SHAPE), scale_min_max(colors), atol=0.51
    )


def test_full_depth_color_png_is_not_stretched(tmp_path):
    colors = np.dstack([GRADIENT // 16] * 3)
    write_16_bit_png(tmp_path / "image.png", colors * 257)
    np.testing.assert_array_equal(read_pixels(tmp_path / "image.png", SHAPE), colors)


def test_png_with_dicom_suffix(tmp_path):
    Image.fromarray(GRADIENT).save(tmp_path / "image.dcm", "PNG")
    np.testing.assert_allclose(
        read_pixels(tmp_path / "image.dcm", SHAPE)[..., 0], EXPECTED, atol=0.51
    )
