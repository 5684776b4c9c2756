"""Digests of what a stage's result depends on, which Snakemake compares between runs."""

import ast
import hashlib
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from equisurv.studies.location import PACKAGE, ROOT

_DISTRIBUTIONS = {
    "sksurv": "scikit-survival",
    "sklearn": "scikit-learn",
    "yaml": "pyyaml",
    "PIL": "pillow",
}
_WITH_DOCSTRINGS = (ast.Module, ast.ClassDef, ast.FunctionDef)
_DATA_SUFFIXES = (".html", ".csv")


@dataclass(frozen=True)
class Module:
    digest: str
    imports: frozenset[str]
    data_files: frozenset[Path]


@cache
def code_digest(script: str) -> str:
    """Covers the script, the package's modules and data files that it reaches, and the versions of
    the libraries that those import. Comments, docstrings and layout do not count.
    """
    parts, pending, seen = set(), [ROOT / "scripts" / f"{script}.py"], set()
    while pending:
        path = pending.pop()
        if path in seen:
            continue
        seen.add(path)
        module = _python(path) if path.suffix == ".py" else _data(path)
        parts.add(module.digest)
        pending.extend(module.data_files)
        for name in module.imports:
            top, *rest = name.split(".")
            if top == "equisurv" and rest:
                base = PACKAGE.joinpath(*rest)
                pending.extend(filter(Path.exists, [base.with_suffix(".py"), base / "__init__.py"]))
            elif top != "equisurv" and top not in sys.stdlib_module_names:
                parts.add(_version(top))
    return f"code {_hash(' '.join(sorted(parts)).encode())}"


@cache
def _python(path: Path) -> Module:
    imports, texts, words = set(), set(), []
    # One pass finds them all, and is quicker than `ast.walk` and `ast.dump`.
    pending: list[Any] = [ast.parse(path.read_bytes())]
    for node in pending:
        kind = type(node)
        if kind is list:
            words.append(str(len(node)))
            pending += node
            continue
        if not isinstance(node, ast.AST):
            words.append(repr(node))
            continue
        if isinstance(node, ast.Constant):
            texts.add(node.value)
        elif isinstance(node, ast.Import):
            imports |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            imports |= {str(node.module), *(f"{node.module}.{alias.name}" for alias in node.names)}
        elif isinstance(node, _WITH_DOCSTRINGS):
            node.body = node.body[ast.get_docstring(node, clean=False) is not None :]
        words.append(kind.__name__)
        pending += [getattr(node, name) for name in node._fields]
    named = frozenset(file for file in _data_files() if file.name in texts)
    return Module(_hash(" ".join(words).encode()), frozenset(imports), named)


@cache
def _data(path: Path) -> Module:
    content = path.read_bytes()
    named = frozenset(file for file in _data_files() if file.name.encode() in content)
    return Module(_hash(content), frozenset(), named)


@cache
def _data_files() -> list[Path]:
    return [path for suffix in _DATA_SUFFIXES for path in PACKAGE.rglob(f"*{suffix}")]


@cache
def _version(library: str) -> str:
    with suppress(metadata.PackageNotFoundError):
        return f"{library}=={metadata.version(_DISTRIBUTIONS.get(library, library))}"
    return library


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
