"""Limits and intensity scaling that all image formats share."""

import numpy as np

from equisurv.core.limits import MAX_MEGAPIXELS


def check_image_size(width: int, height: int) -> None:
    """Raise ValueError if `width` times `height` exceeds MAX_MEGAPIXELS."""
    if width * height > MAX_MEGAPIXELS * 10**6:
        raise ValueError(
            f"it has {width:,} by {height:,} pixels; the limit is {MAX_MEGAPIXELS} million"
        )


def normalize_range(values: np.ndarray, minimum: float, maximum: float) -> np.ndarray:
    """Map `minimum` to 0 and `maximum` to 1, and clip. An empty range is a threshold."""
    if maximum == minimum:
        return (values > minimum).astype(np.float64)
    intensities = np.subtract(values, minimum, dtype=np.float64)
    intensities /= float(maximum) - float(minimum)
    return intensities.clip(0, 1, out=intensities)


def quantize_intensities(intensities: np.ndarray) -> np.ndarray:
    """Convert intensities from 0 to 1 to uint8."""
    return np.rint(intensities * 255).astype(np.uint8)


def stretch_contrast(values: np.ndarray) -> np.ndarray:
    """Min-max scale `values` to uint8, since high-depth images seldom use all their bits."""
    shifted = values.astype(np.float32)
    shifted -= shifted.min()
    shifted *= 255 / (shifted.max() or 1)
    return shifted.round().astype(np.uint8)
