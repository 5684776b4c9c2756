"""Get the pretrained image encoder."""

from pathlib import Path

from equisurv.io.image_column import check_image_libraries


def main(*, encoder: Path, name: str) -> None:
    check_image_libraries()
    from equisurv.models.neural.pretrained import fetch_encoder

    fetch_encoder(name).save(encoder)
