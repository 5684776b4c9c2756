"""The DICOM display pipeline: modality, VOI and presentation transforms (PS3.3 C.11, PS3.4 N.2)."""

from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.pixels import apply_color_lut

from equisurv.io.dicom_decoding import decode_pixel_cells, extract_stored_values, read_dataset
from equisurv.io.dicom_elements import (
    convert_to_signed,
    get_code,
    get_macro_dataset,
    get_number,
    read_lut,
    read_sequence_lut,
)
from equisurv.io.pixel_values import normalize_range, quantize_intensities, stretch_contrast

ValueRange = tuple[float, float]


def render_dicom(path: Path) -> np.ndarray:
    """Return the displayed image: uint8 of shape (Rows, Columns), or (Rows, Columns, 3) in RGB."""
    dataset = read_dataset(path)
    cells = decode_pixel_cells(dataset)
    stored_values = extract_stored_values(cells, dataset)
    if get_code(dataset, "PhotometricInterpretation") == "PALETTE COLOR":
        return _apply_palette(stored_values, dataset)
    if stored_values.ndim == 3:
        return stored_values if stored_values.dtype == np.uint8 else stretch_contrast(stored_values)
    # Some scanners pad with a value that does not fit in BitsStored, such as -32768 in 12 bits.
    is_padding = _find_padding(cells, dataset) | _find_padding(stored_values, dataset)
    if not is_padding.any():
        return _render_grayscale(stored_values, dataset)
    displayed = np.zeros(stored_values.shape, np.uint8)
    if not is_padding.all():
        displayed[~is_padding] = _render_grayscale(stored_values[~is_padding], dataset)
    return displayed


def _render_grayscale(stored_values: np.ndarray, dataset: Dataset) -> np.ndarray:
    values, value_range = _apply_modality_transform(stored_values, dataset)
    intensities = _apply_voi_transform(values, value_range, dataset)
    return quantize_intensities(_apply_presentation_transform(intensities, dataset))


def _find_padding(values: np.ndarray, dataset: Dataset) -> np.ndarray:
    """Mask the pixels that are not part of the image (PS3.3 C.7.5.1.1.2)."""
    prefix = {"float32": "Float", "float64": "DoubleFloat"}.get(values.dtype.name, "")
    is_padding = ~np.isfinite(values)
    padding_value = get_number(dataset, f"{prefix}PixelPaddingValue")
    if padding_value is None:
        return is_padding
    range_limit = get_number(dataset, f"{prefix}PixelPaddingRangeLimit")
    bounds = [padding_value, padding_value if range_limit is None else range_limit]
    if values.dtype.kind == "i":
        bounds = [convert_to_signed(int(bound)) for bound in bounds]
    elif values.dtype.kind == "u":
        bounds = [int(bound) % 2**16 for bound in bounds]
    return is_padding | ((values >= min(bounds)) & (values <= max(bounds)))


def _apply_modality_transform(
    stored_values: np.ndarray, dataset: Dataset
) -> tuple[np.ndarray, ValueRange]:
    """Return the modality values, and the range that they can take (PS3.3 C.11.1)."""
    source = get_macro_dataset(dataset, "PixelValueTransformationSequence")
    is_signed = stored_values.dtype.kind != "u"
    if lut := read_sequence_lut(source, "ModalityLUTSequence", is_signed=is_signed):
        return lut.map_values(stored_values), (0, lut.max_output)
    slope = _get_rescale_slope(dataset)
    intercept = get_number(source, "RescaleIntercept") or 0
    min_stored = -(2 ** (dataset.BitsStored - 1)) if is_signed else 0
    max_stored = min_stored + 2**dataset.BitsStored - 1
    bounds = [slope * min_stored + intercept, slope * max_stored + intercept]
    values = np.multiply(stored_values, slope, dtype=np.float64)
    values += intercept
    return values, (min(bounds), max(bounds))


def _get_rescale_slope(dataset: Dataset) -> float:
    source = get_macro_dataset(dataset, "PixelValueTransformationSequence")
    return get_number(source, "RescaleSlope") or 1


def _apply_voi_transform(
    values: np.ndarray, value_range: ValueRange, dataset: Dataset
) -> np.ndarray:
    """Map modality values to intensities from 0 to 1 (PS3.3 C.11.2)."""
    source = get_macro_dataset(dataset, "FrameVOILUTSequence")
    if lut := read_sequence_lut(source, "VOILUTSequence", is_signed=value_range[0] < 0):
        return lut.map_values(values) / lut.max_output
    center = get_number(source, "WindowCenter")
    width = get_number(source, "WindowWidth")
    if center is not None and width is not None and width > 0:
        function = get_code(source, "VOILUTFunction") or "LINEAR"
        # LINEAR is defined for integers. A width of at most 1 describes fractional values.
        is_fractional = "PixelData" not in dataset or abs(_get_rescale_slope(dataset)) < 1
        if function == "LINEAR" and (width < 1 or (width == 1 and is_fractional)):
            function = "LINEAR_EXACT"
        return _apply_window(values, center, width, function)
    if dataset.BitsStored <= 8:
        return normalize_range(values, *value_range)
    return normalize_range(values, values.min(), values.max())


def _apply_window(values: np.ndarray, center: float, width: float, function: str) -> np.ndarray:
    match function:
        case "LINEAR":
            return normalize_range(values, center - width / 2, center + width / 2 - 1)
        case "LINEAR_EXACT":
            return normalize_range(values, center - width / 2, center + width / 2)
        case "SIGMOID":  # as tanh, which does not overflow
            return (1 + np.tanh(2 * (values - center) / width)) / 2
    raise ValueError("its VOILUTFunction is not LINEAR, LINEAR_EXACT or SIGMOID")


def _apply_presentation_transform(intensities: np.ndarray, dataset: Dataset) -> np.ndarray:
    """Map intensities to P-values, where 0 is black and 1 is white (PS3.3 C.11.6)."""
    if lut := read_sequence_lut(dataset, "PresentationLUTSequence", is_signed=False):
        return lut.map_values(intensities * (len(lut.entries) - 1)) / lut.max_output
    # With MONOCHROME1, INVERSE restates the same inversion (PS3.3 C.7.6.1).
    is_inverted = (
        get_code(dataset, "PhotometricInterpretation") == "MONOCHROME1"
        or get_code(dataset, "PresentationLUTShape") == "INVERSE"
    )
    return 1 - intensities if is_inverted else intensities


def _apply_palette(stored_values: np.ndarray, dataset: Dataset) -> np.ndarray:
    if "SegmentedRedPaletteColorLookupTableData" in dataset:
        colors = apply_color_lut(stored_values, dataset)[..., :3]
        return quantize_intensities(colors / np.iinfo(colors.dtype).max)
    # pydicom's index overflows where an 8-bit table has more than 256 entries.
    lut = read_lut(
        dataset,
        "RedPaletteColorLookupTableDescriptor",
        [f"{channel}PaletteColorLookupTableData" for channel in ("Red", "Green", "Blue")],
        is_signed=stored_values.dtype.kind == "i",
    )
    return quantize_intensities(lut.map_values(stored_values) / lut.max_output)
