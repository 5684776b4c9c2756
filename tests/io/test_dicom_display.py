"""The display pipeline, against the formulas of DICOM PS3.3 C.11 evaluated pixel by pixel."""

import math

import numpy as np
import pydicom
import pytest
from dicom_files import (
    GRADIENT,
    SHAPE,
    create_dataset,
    create_lut_sequence,
    render_dataset,
    scale_min_max,
)

from equisurv.core.errors import InputError
from equisurv.io.pixels import read_pixels

SIGNED_GRADIENT = GRADIENT.astype(np.int16) - 2048


@np.vectorize(otypes=[float])
def compute_window(value, center, width, function="LINEAR"):
    if function == "SIGMOID":
        return 255 / (1 + math.exp(-4 * (value - center) / width))
    if function == "LINEAR":
        center -= 0.5
        width -= 1
    if value <= center - width / 2:
        return 0
    if value > center + width / 2:
        return 255
    return ((value - center) / width + 0.5) * 255


def compute_lookup(values, entries, first_input):
    indices = [min(max(int(value) - first_input, 0), len(entries) - 1) for value in values.flat]
    return entries[indices].reshape(values.shape).astype(float)


def create_gamma_entries(entry_count, max_output):
    return (max_output * np.linspace(0, 1, entry_count) ** 0.6).round().astype(int)


def assert_displayed(dataset, expected, directory):
    np.testing.assert_allclose(render_dataset(dataset, directory), expected, rtol=0, atol=0.501)


@pytest.mark.parametrize("function", ["LINEAR", "LINEAR_EXACT", "SIGMOID"])
@pytest.mark.parametrize(("center", "width"), [(2000, 20000), (1500, 900), (2000, 30), (2000, 1)])
def test_window_is_not_stretched(tmp_path, center, width, function):
    if function == "SIGMOID":
        width = max(width, 20)
    dataset = create_dataset(WindowCenter=center, WindowWidth=width, VOILUTFunction=function)
    assert_displayed(dataset, compute_window(GRADIENT, center, width, function), tmp_path)


@pytest.mark.parametrize("width", [0.6, 1])
def test_narrow_window_on_fractional_values(tmp_path, width):
    dataset = create_dataset(
        RescaleSlope=0.00025, RescaleIntercept=0, WindowCenter=0.4, WindowWidth=width
    )
    expected = compute_window(GRADIENT * 0.00025, 0.4, width, "LINEAR_EXACT")
    assert_displayed(dataset, expected, tmp_path)


def test_first_window_applies_to_rescaled_values(tmp_path):
    dataset = create_dataset(
        RescaleSlope=[-0.5, 3],
        RescaleIntercept=1000,
        WindowCenter=[40, 900],
        WindowWidth=[3000, 10],
    )
    assert_displayed(dataset, compute_window(1000 - GRADIENT / 2, 40, 3000), tmp_path)


@pytest.mark.parametrize(
    ("bit_depth", "max_output", "encoding"),
    [
        (8, 255, "words"),
        (8, 255, "bytes"),
        (8, 255, "numbers"),
        (8, 60, "words"),
        (12, 3000, "words"),
        (16, 65535, "words"),
    ],
)
@pytest.mark.parametrize(("entry_count", "first_input"), [(4096, 0), (1001, 700)])
def test_voi_lut(tmp_path, bit_depth, max_output, encoding, entry_count, first_input):
    entries = create_gamma_entries(entry_count, max_output)
    sequence = create_lut_sequence(entries, first_input, bit_depth, encoding)
    dataset = create_dataset(VOILUTSequence=sequence, WindowCenter=9, WindowWidth=9)
    expected = compute_lookup(GRADIENT, entries, first_input) * 255 / (2**bit_depth - 1)
    assert_displayed(dataset, expected, tmp_path)


@pytest.mark.parametrize("declared_depth", [8, 16])
def test_voi_lut_with_wrong_declared_depth(tmp_path, declared_depth):
    entries = create_gamma_entries(2**16, 4095)
    dataset = create_dataset(VOILUTSequence=create_lut_sequence(entries, 0, declared_depth))
    assert_displayed(dataset, compute_lookup(GRADIENT, entries, 0) * 255 / 4095, tmp_path)


@pytest.mark.parametrize("syntax", ["ImplicitVRLittleEndian", "ExplicitVRLittleEndian"])
@pytest.mark.parametrize(("values", "intercept"), [(GRADIENT, -2048), (SIGNED_GRADIENT, 0)])
def test_voi_lut_with_negative_first_input(tmp_path, values, intercept, syntax):
    entries = create_gamma_entries(3000, 255)
    sequence = create_lut_sequence(entries, -1200, 8)
    dataset = create_dataset(values, RescaleIntercept=intercept, VOILUTSequence=sequence)
    dataset.file_meta.TransferSyntaxUID = getattr(pydicom.uid, syntax)
    assert_displayed(dataset, compute_lookup(SIGNED_GRADIENT, entries, -1200), tmp_path)


def test_modality_lut_precedes_window(tmp_path):
    entries = create_gamma_entries(3000, 65535)
    dataset = create_dataset(
        SIGNED_GRADIENT,
        ModalityLUTSequence=create_lut_sequence(entries, -1500, 16),
        WindowCenter=30000,
        WindowWidth=50000,
    )
    expected = compute_window(compute_lookup(SIGNED_GRADIENT, entries, -1500), 30000, 50000)
    assert_displayed(dataset, expected, tmp_path)


def test_enhanced_image_uses_functional_groups(tmp_path):
    shared_groups = pydicom.Dataset()
    shared_groups.PixelValueTransformationSequence = [pydicom.Dataset()]
    shared_groups.PixelValueTransformationSequence[0].RescaleIntercept = -1024
    frame_groups = pydicom.Dataset()
    frame_groups.FrameVOILUTSequence = [pydicom.Dataset()]
    frame_groups.FrameVOILUTSequence[0].update({"WindowCenter": 40, "WindowWidth": 400})
    dataset = create_dataset(
        SharedFunctionalGroupsSequence=[shared_groups],
        PerFrameFunctionalGroupsSequence=[frame_groups],
    )
    assert_displayed(dataset, compute_window(GRADIENT - 1024.0, 40, 400), tmp_path)


@pytest.mark.parametrize(
    ("photometric", "shape", "is_inverted"),
    [
        ("MONOCHROME2", "IDENTITY", False),
        ("MONOCHROME2", "INVERSE", True),
        ("MONOCHROME1", "INVERSE", True),
        ("MONOCHROME1", "IDENTITY", True),
        ("MONOCHROME1", "", True),
    ],
)
def test_image_is_inverted_at_most_once(tmp_path, photometric, shape, is_inverted):
    dataset = create_dataset(
        GRADIENT, photometric, PresentationLUTShape=shape, WindowCenter=1000, WindowWidth=9000
    )
    windowed = compute_window(GRADIENT, 1000, 9000)
    assert_displayed(dataset, 255 - windowed if is_inverted else windowed, tmp_path)


def test_presentation_lut_spans_window_output(tmp_path):
    entries = create_gamma_entries(256, 4095)
    sequence = create_lut_sequence(entries, 0, 12)
    dataset = create_dataset(PresentationLUTSequence=sequence, WindowCenter=2048, WindowWidth=4096)
    windowed = compute_window(GRADIENT, 2048, 4096).round()
    assert_displayed(dataset, compute_lookup(windowed, entries, 0) * 255 / 4095, tmp_path)


@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
@pytest.mark.parametrize(
    ("image", "bits_stored", "border", "vr", "bounds"),
    [
        (SIGNED_GRADIENT, 16, [-32768], "SS", [-32768]),
        (SIGNED_GRADIENT, 12, [-32768], "SS", [-32768]),
        (SIGNED_GRADIENT, 16, [-3000], "US", [62536]),
        (SIGNED_GRADIENT, 16, [-9000, -8500, -8000], "SS", [-9000, -8000]),
        (GRADIENT, 16, [65535, 65000, 60000], "US", [65535, 60000]),
        (GRADIENT, 12, [0], "US", [0, None]),
    ],
)
def test_padding_is_black_and_outside_the_range(
    tmp_path, photometric, image, bits_stored, border, vr, bounds
):
    values = image.copy()
    values[:, :3] = border
    dataset = create_dataset(values, photometric, bits_stored, RescaleSlope=2, RescaleIntercept=-7)
    for keyword, bound in zip(
        ["PixelPaddingValue", "PixelPaddingRangeLimit"], bounds, strict=False
    ):
        dataset.add_new(keyword, vr, bound)
    expected = np.zeros(SHAPE)
    expected[:, 3:] = scale_min_max(image[:, 3:] * (-1.0 if photometric == "MONOCHROME1" else 1))
    assert_displayed(dataset, expected, tmp_path)


@pytest.mark.parametrize(
    "keyword",
    [
        "RescaleSlope",
        "RescaleIntercept",
        "WindowWidth",
        "VOILUTFunction",
        "VOILUTSequence",
        "ModalityLUTSequence",
        "PresentationLUTSequence",
        "NumberOfFrames",
        "SamplesPerPixel",
        "BitsStored",
        "HighBit",
        "PlanarConfiguration",
    ],
)
def test_empty_element_has_its_default(tmp_path, keyword):
    dataset = create_dataset(RescaleSlope=1, RescaleIntercept=0, WindowCenter=900, WindowWidth=5000)
    setattr(dataset, keyword, None)
    is_windowed = keyword != "WindowWidth"
    expected = compute_window(GRADIENT, 900, 5000) if is_windowed else scale_min_max(GRADIENT)
    assert_displayed(dataset, expected, tmp_path)


@pytest.mark.parametrize("slope", [b"    ", b"\\2  ", b"0   "])
def test_blank_or_zero_slope_is_ignored(tmp_path, slope):
    path = tmp_path / "image.dcm"
    create_dataset(RescaleSlope="7.25").save_as(path, enforce_file_format=True)
    path.write_bytes(path.read_bytes().replace(b"7.25", slope))
    np.testing.assert_allclose(read_pixels(path, SHAPE)[..., 0], scale_min_max(GRADIENT), atol=0.51)


def test_non_numeric_element_is_named(tmp_path):
    path = tmp_path / "image.dcm"
    create_dataset(RescaleSlope="7.25").save_as(path, enforce_file_format=True)
    path.write_bytes(path.read_bytes().replace(b"7.25", b"7,25"))
    with pytest.raises(InputError, match=r"image\.dcm.*RescaleSlope is not a number"):
        read_pixels(path, SHAPE)


def test_8_bit_image_without_window_is_unchanged(tmp_path):
    values = (GRADIENT // 32).astype(np.uint8)
    dataset = create_dataset(values, bits_stored=8, RescaleSlope=1, RescaleIntercept=0)
    assert_displayed(dataset, values, tmp_path)


@pytest.mark.parametrize(("cells", "high_bit"), [(GRADIENT | 0x8000, 11), (GRADIENT << 4, 15)])
def test_only_stored_bits_are_displayed(tmp_path, cells, high_bit):
    dataset = create_dataset(cells, HighBit=high_bit, WindowCenter=2048, WindowWidth=4096)
    assert_displayed(dataset, compute_window(GRADIENT, 2048, 4096), tmp_path)


def test_8_bit_palette_on_12_bit_data(tmp_path):
    entries = create_gamma_entries(4096, 255)
    dataset = create_dataset(GRADIENT, "PALETTE COLOR")
    for channel, divisor in (("Red", 1), ("Green", 2), ("Blue", 9)):
        dataset.add_new(f"{channel}PaletteColorLookupTableDescriptor", "US", [4096, 0, 8])
        content = (entries // divisor).astype(np.uint8).tobytes()
        dataset.add_new(f"{channel}PaletteColorLookupTableData", "OW", content)
    dataset.save_as(tmp_path / "image.dcm", enforce_file_format=True)
    expected = entries[GRADIENT][..., None] // [1, 2, 9]
    np.testing.assert_array_equal(read_pixels(tmp_path / "image.dcm", SHAPE), expected)
