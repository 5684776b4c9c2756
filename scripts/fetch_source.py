"""Copy a public data file into the work folder."""

from pathlib import Path

from equisurv.datasets.downloads import fetch
from equisurv.io.files import atomic


def main(*, table: Path, source: str) -> None:
    with atomic(table) as partial:
        partial.write_bytes(fetch(source))
