"""Writing DICOM files for tests."""

import gdcm
import numpy as np
import pydicom
from pydicom import uid
from pydicom.encaps import encapsulate

from equisurv.io.pixels import read_pixels

SHAPE = (16, 24)
# Smooth, so that lossy compression changes it little, and short of the 12-bit range at both ends.
GRADIENT = np.linspace(300, 3800, 16 * 24).reshape(SHAPE).round().astype(np.uint16)


def create_dataset(values=GRADIENT, photometric="MONOCHROME2", bits_stored=12, **elements):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = uid.SecondaryCaptureImageStorage
    dataset.set_pixel_data(values, photometric, 8 * values.itemsize)
    dataset.BitsStored = bits_stored
    dataset.HighBit = bits_stored - 1
    for keyword, value in elements.items():
        setattr(dataset, keyword, value)
    return dataset


def create_lut_sequence(entries, first_input, bit_depth, encoding="words"):
    item = pydicom.Dataset()
    item.add_new("LUTDescriptor", "US", [len(entries) % 2**16, first_input % 2**16, bit_depth])
    if encoding == "numbers":
        item.add_new("LUTData", "US", entries.tolist())
    else:
        item.add_new(
            "LUTData", "OW", entries.astype("u1" if encoding == "bytes" else "<u2").tobytes()
        )
    return [item]


def set_codestream(dataset, codestream, syntax):
    dataset.PixelData = encapsulate([codestream])
    dataset["PixelData"].VR = "OB"
    dataset.file_meta.TransferSyntaxUID = syntax


def compress_with_gdcm(dataset, syntax, path):
    """Return a compressed copy of `dataset`, which is also written to `path`."""
    dataset.save_as(path, enforce_file_format=True)
    reader = gdcm.ImageReader()
    reader.SetFileName(str(path))
    assert reader.Read()
    converter = gdcm.ImageChangeTransferSyntax()
    converter.SetTransferSyntax(gdcm.TransferSyntax(gdcm.TransferSyntax.GetTSType(str(syntax))))
    converter.SetInput(reader.GetImage())
    if syntax == uid.JPEGExtended12Bit:
        codec = gdcm.JPEGCodec()
        codec.SetLossless(False)
        codec.SetQuality(90)
        converter.SetUserCodec(codec)
    assert converter.Change()
    writer = gdcm.ImageWriter()
    writer.SetFileName(str(path))
    writer.SetFile(reader.GetFile())
    writer.SetImage(converter.GetOutput())
    assert writer.Write()
    return pydicom.dcmread(path)


def render_dataset(dataset, directory):
    """Return the red channel of the image as the encoder receives it, at its own size."""
    path = directory / "image.dcm"
    dataset.save_as(path, enforce_file_format=True)
    return read_pixels(path, SHAPE)[..., 0]


def scale_min_max(values):
    values = values.astype(float)
    return 255 * (values - values.min()) / np.ptp(values)
