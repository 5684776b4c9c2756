"""An image file as pixels of the size that an encoder takes. Nothing else is kept of the file."""

import warnings
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from equisurv.core.errors import InputError
from equisurv.io.dicom_worker import render_in_worker
from equisurv.io.pixel_values import check_image_size, stretch_contrast

Size = tuple[int, int]  # height and width
_FORMATS = ("PNG", "JPEG")
_DEEP_MODES = ("I", "I;16", "I;16B", "F")
_DICOM_MARK = slice(128, 132)
# Without a preamble, a file starts with the marker, or with the tag of group 0002 or 0008.
_DICOM_PREFIXES = (b"DICM", b"\x02\x00", b"\x08\x00", b"\x00\x08")
_PNG_AND_JPEG_PREFIXES = (b"\x89PNG", b"\xff\xd8")
# Pillow keeps the high byte of each sample of a 16-bit PNG with several channels. By its raw mode:
# the raw mode that decodes the low bytes, and the channels that then hold red, green and blue.
_LOW_BYTE_MODES = {
    "RGB;16B": ("RGB;16L", [0, 1, 2]),
    "RGBA;16B": ("RGBA;16L", [0, 1, 2]),
    "LA;16B": ("RGBA", [1, 1, 1]),
}
_BATCHES_AHEAD = 2


class UnreadableImageError(InputError):
    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(f"The image {path} cannot be read: {cause}")
        self.path, self.cause = path, cause


def read_pixels(path: Path, size: Size) -> np.ndarray:
    """Bytes of shape (height, width, 3). The whole image is scaled, and none of it cropped."""
    try:
        if _is_dicom(path):
            image = Image.fromarray(render_in_worker(path))
        else:
            image = _read_picture(path, size)
        image = image.resize(size[::-1], Image.Resampling.BILINEAR, reducing_gap=2)
    except Image.UnidentifiedImageError:
        raise UnreadableImageError(path, "it is not a PNG, JPEG or DICOM file") from None
    except MemoryError, ImportError:
        raise
    except Exception as error:  # each library has errors of its own for a damaged file
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())
        raise UnreadableImageError(path, cause.rstrip(".")) from None
    return np.asarray(image.convert("RGB"))


def read_batches(
    batches: Iterable[Sequence[str]], size: Size, workers: int
) -> Iterator[list[Future[np.ndarray]]]:
    """Each batch's images, read while those before it are in use. Only a few are held at once."""
    pending: deque[list[Future[np.ndarray]]] = deque()
    # The libraries' warnings quote headers, and logs are shared.
    with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(workers) as pool:
        for files in batches:
            pending.append([pool.submit(read_pixels, Path(file), size) for file in files])
            if len(pending) > _BATCHES_AHEAD:
                yield pending.popleft()
        yield from pending


def _is_dicom(path: Path) -> bool:
    with path.open("rb") as stream:
        header = stream.read(_DICOM_MARK.stop)
    if header[_DICOM_MARK] == b"DICM" or header.startswith(_DICOM_PREFIXES):
        return True
    has_dicom_suffix = path.suffix.lower() in (".dcm", ".dicom")
    return has_dicom_suffix and not header.startswith(_PNG_AND_JPEG_PREFIXES)


def _read_picture(path: Path, size: Size) -> Image.Image:
    with Image.open(path, formats=_FORMATS) as stored:
        check_image_size(*stored.size)
        raw_mode = stored.tile[0].args
        stored.draft(None, (2 * max(size), 2 * max(size)))  # a JPEG decodes quicker when smaller
        image = ImageOps.exif_transpose(stored)
    if image.mode in _DEEP_MODES:
        return Image.fromarray(stretch_contrast(np.asarray(image)))
    if isinstance(raw_mode, str) and raw_mode in _LOW_BYTE_MODES:
        return _read_16_bit_color_png(path, np.asarray(image)[..., :3], raw_mode)
    if image.mode in ("L", "RGB"):
        return image
    return image.convert("RGBA").convert("RGB")


def _read_16_bit_color_png(path: Path, high_bytes: np.ndarray, raw_mode: str) -> Image.Image:
    """Keep `high_bytes` if the samples use all 16 bits, and otherwise stretch the whole samples."""
    if high_bytes.max() >= 2**7:
        return Image.fromarray(high_bytes)
    low_byte_mode, channels = _LOW_BYTE_MODES[raw_mode]
    with Image.open(path, formats=_FORMATS) as stored:
        stored.tile = [tile._replace(args=low_byte_mode) for tile in stored.tile]
        low_bytes = np.asarray(ImageOps.exif_transpose(stored))[..., channels]
    return Image.fromarray(stretch_contrast(high_bytes.astype(np.uint16) << 8 | low_bytes))
