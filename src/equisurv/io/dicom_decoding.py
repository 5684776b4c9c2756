"""Parsing a DICOM file and decoding its pixel data. A native decoder may abort the process."""

import struct
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom import Dataset, uid
from pydicom.encaps import generate_frames
from pydicom.pixels import get_decoder, pixel_array

from equisurv.io.dicom_elements import get_number
from equisurv.io.pixel_values import check_image_size

_PIXEL_DATA_KEYWORDS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_REQUIRED_KEYWORDS = ("Rows", "Columns", "BitsAllocated", "PhotometricInterpretation")
_OPTIONAL_KEYWORDS = (
    "NumberOfFrames",
    "SamplesPerPixel",
    "BitsStored",
    "HighBit",
    "PlanarConfiguration",
)
_LOSSY_JPEG_SYNTAXES = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
_HTJ2K_SYNTAXES = (uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K)
# By (is_implicit_vr, is_little_endian).
_NATIVE_SYNTAXES = {
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}
# JPEG's SOF0 to SOF15, without DHT, JPG and DAC; and JPEG-LS's SOF55.
_START_OF_FRAME_MARKERS = {*range(0xC0, 0xD0), 0xF7} - {0xC4, 0xC8, 0xCC}
_JPEG_2000_SIZE_MARKER = b"\xff\x4f\xff\x51"


def read_dataset(path: Path) -> Dataset:
    """Parse a single-frame image, with or without a preamble or file meta information.

    An empty element of the pixel description has the same default as an absent one.
    """
    with path.open("rb") as stream:
        prefix = stream.read(132)
    if prefix.startswith(b"DICM") and prefix[128:] != b"DICM":
        dataset = pydicom.dcmread(BytesIO(bytes(128) + path.read_bytes()))
    else:
        dataset = pydicom.dcmread(path, force=True)
    if not any(keyword in dataset for keyword in _PIXEL_DATA_KEYWORDS):
        raise ValueError("it holds no image, or is truncated")
    for keyword in _OPTIONAL_KEYWORDS:
        if keyword in dataset and dataset[keyword].is_empty:
            del dataset[keyword]
    for keyword in _REQUIRED_KEYWORDS:
        if not dataset.get(keyword):
            raise ValueError(f"its {keyword} is missing or empty")
    check_image_size(dataset.Columns, dataset.Rows)
    _check_frame_count(int(get_number(dataset, "NumberOfFrames") or 1))
    dataset.setdefault("SamplesPerPixel", 1)
    dataset.setdefault("BitsStored", dataset.BitsAllocated)
    dataset.setdefault("PlanarConfiguration", 0)
    if not dataset.file_meta.get("TransferSyntaxUID"):
        if "PixelData" in dataset and dataset["PixelData"].is_undefined_length:
            raise ValueError("its pixel data is compressed, and TransferSyntaxUID is missing")
        is_implicit_vr, is_little_endian = map(bool, dataset.original_encoding)
        dataset.file_meta.TransferSyntaxUID = _NATIVE_SYNTAXES[is_implicit_vr, is_little_endian]
    return dataset


def decode_pixel_cells(dataset: Dataset) -> np.ndarray:
    """Decode to shape (Rows, Columns), or (Rows, Columns, 3) in RGB.

    Bits outside BitsStored are kept: `extract_stored_values` removes them.
    """
    syntax = dataset.file_meta.TransferSyntaxUID
    options = _select_decoder(dataset)
    if syntax.is_encapsulated:
        _check_codestream_shape(dataset)
    try:
        cells = pixel_array(dataset, correct_unused_bits=False, **options)
    except RuntimeError:  # every plugin failed, and GDCM gives no cause
        raise ValueError(
            f"its pixel data is damaged, or is not {syntax.name} as its header describes it"
        ) from None
    _check_frame_count(cells.size // (dataset.Rows * dataset.Columns * dataset.SamplesPerPixel))
    return cells.astype(cells.dtype.newbyteorder("="), copy=False)


def extract_stored_values(cells: np.ndarray, dataset: Dataset) -> np.ndarray:
    """Extract the BitsStored bits that end at HighBit, with sign extension (PS3.5 8.1.1)."""
    syntax = dataset.file_meta.TransferSyntaxUID
    cell_bits = 8 * cells.itemsize
    # These codestreams declare their own precision and sign, which pydicom has applied.
    is_extracted = syntax in (*uid.JPEG2000TransferSyntaxes, *uid.JPEGLSTransferSyntaxes)
    if is_extracted or cells.dtype.kind == "f" or dataset.BitsStored >= cell_bits:
        return cells
    if syntax in _LOSSY_JPEG_SYNTAXES and cells.dtype.kind == "u":
        return _clip_lossy_samples(cells, dataset.BitsStored)
    high_bit = dataset.get("HighBit", 0)
    if syntax in uid.JPEGTransferSyntaxes or not dataset.BitsStored <= high_bit < cell_bits:
        high_bit = dataset.BitsStored - 1
    return (cells << (cell_bits - 1 - high_bit)) >> (cell_bits - dataset.BitsStored)


def _clip_lossy_samples(cells: np.ndarray, bits_stored: int) -> np.ndarray:
    """Clip ringing, which a bit mask would wrap between black and white.

    GDCM writes 12-bit data at 16-bit precision, which decodes with a constant in the unused bits.
    """
    level_count = 2**bits_stored
    midrange = (int(cells.min()) + int(cells.max())) // 2
    offset = midrange - midrange % level_count
    return (cells.clip(offset, offset + level_count - 1) - offset).astype(cells.dtype)


def _select_decoder(dataset: Dataset) -> dict[str, Any]:
    """Return the options of `pixel_array` for the transfer syntax.

    pydicom withholds two transfer syntaxes from libraries that decode them, so `dataset` is
    relabelled with another syntax of the same codec.
    """
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax == uid.JPEGExtended12Bit and dataset.BitsStored > 8:
        dataset.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
        # GDCM would mask to BitsStored, which wraps a lossy sample that overshoots.
        return {"decoding_plugin": "gdcm", "bits_stored": dataset.BitsAllocated}
    # Pillow truncates colour samples to 8 bits.
    if syntax in _HTJ2K_SYNTAXES and (dataset.SamplesPerPixel == 1 or dataset.BitsStored <= 8):
        dataset.file_meta.TransferSyntaxUID = uid.JPEG2000
        return {"decoding_plugin": "pillow"}
    try:
        is_available = get_decoder(syntax).is_available
    except NotImplementedError:
        raise ValueError(
            f"no decoder supports its transfer syntax, {syntax.name}. Export it uncompressed"
        ) from None
    if not is_available:
        packages = "pylibjpeg pylibjpeg-openjpeg" if syntax in _HTJ2K_SYNTAXES else "python-gdcm"
        raise ValueError(f"{syntax.name} needs a decoder. Run `pip install {packages}`")
    return {}


def _check_frame_count(frame_count: int) -> None:
    if frame_count > 1:
        raise ValueError(f"it holds {frame_count} frames. Save the one to use as a file of its own")


def _check_codestream_shape(dataset: Dataset) -> None:
    """On a mismatch, GDCM aborts or returns a sheared image."""
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax == uid.RLELossless:
        return
    codestream = next(generate_frames(dataset.PixelData, number_of_frames=1))
    is_jpeg_2000 = syntax in uid.JPEG2000TransferSyntaxes
    try:
        rows, columns = (_parse_jpeg_2000_shape if is_jpeg_2000 else _parse_jpeg_shape)(codestream)
    except ValueError, struct.error:
        raise ValueError("the header of its compressed pixel data is damaged") from None
    # A JPEG may declare 0 rows, and give their number after the first scan.
    if (rows or dataset.Rows, columns) != (dataset.Rows, dataset.Columns):
        raise ValueError(
            f"it declares Rows={dataset.Rows} and Columns={dataset.Columns}, but its compressed "
            f"pixel data has {rows} rows and {columns} columns"
        )


def _parse_jpeg_shape(codestream: bytes) -> tuple[int, int]:
    offset = codestream.index(b"\xff\xd8") + 2
    while True:
        offset = codestream.index(b"\xff", offset)
        marker, segment_length = struct.unpack_from(">xBH", codestream, offset)
        if marker in _START_OF_FRAME_MARKERS:
            return struct.unpack_from(">5xHH", codestream, offset)
        offset += 1 if marker == 0xFF else 2 + segment_length  # 0xFF is a fill byte


def _parse_jpeg_2000_shape(codestream: bytes) -> tuple[int, int]:
    offset = codestream.index(_JPEG_2000_SIZE_MARKER)
    right, bottom, left, top = struct.unpack_from(">8x4I", codestream, offset)
    return bottom - top, right - left
