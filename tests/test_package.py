"""What the package promises its readers: plain names, and docstrings whose examples run."""

import ast
import doctest
import inspect
import re
from collections import Counter
from graphlib import TopologicalSorter

import pytest
from commands import CHECKOUT

import equisurv as es

PACKAGE = CHECKOUT / "src" / "equisurv"
MODULES = [path for path in PACKAGE.rglob("*.py") if path.stem != "__init__"]
PUBLIC = {name: getattr(es, name) for name in es.__all__ if name != "metrics"}
PUBLIC |= {name: getattr(es.metrics, name) for name in es.metrics.__all__}


def test_no_module_is_loose_and_no_two_share_a_name():
    assert not [path for path in MODULES if path.parent == PACKAGE]
    trees = [ast.parse(path.read_bytes()) for path in MODULES]
    classes = [node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef)]
    names = Counter([*(path.name for path in MODULES), *classes])
    assert not [name for name, count in names.items() if count > 1]


def test_imports_form_no_cycle():
    graph = {}
    for path in MODULES:
        name = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
        found = [node for node in ast.parse(path.read_bytes()).body if hasattr(node, "module")]
        graph[name] = {f"{node.module}.{alias.name}" for node in found for alias in node.names}
        graph[name] |= {node.module for node in found}
    assert set(graph) <= set(TopologicalSorter(graph).static_order())


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_has_an_example_that_runs_and_explains_its_parameters(
    name, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    public = PUBLIC[name]
    text = inspect.getdoc(public)
    examples = doctest.DocTestParser().get_doctest(text, dict(PUBLIC), name, None, 0)
    failed, tried = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples)
    assert not failed
    assert tried or name in ("load_support", "load_seer_public")  # these two would download
    if not (inspect.isclass(public) and issubclass(public, Exception)):
        parameters = set(inspect.signature(public).parameters) - {"args", "kwargs"}
        assert not [each for each in parameters if each not in text]
    for method, member in inspect.getmembers(public) if inspect.isclass(public) else ():
        function = getattr(member, "fget", member)
        if method[0] != "_" and str(getattr(function, "__module__", "")).startswith("equisurv"):
            assert inspect.getdoc(member), method
            inspect.signature(function)  # as notebooks do; it evaluates the annotations


@pytest.mark.parametrize("environment", ["core", "images"])
def test_the_environments_agree_with_the_pins(environment):
    def versions(name):
        return dict(re.findall(r"([\w-]+)==?(\d[\w.]*)", (CHECKOUT / "envs" / name).read_text()))

    own, pins = versions(f"{environment}.yaml"), versions("pins.txt")
    shared = own.keys() & pins.keys()
    assert len(shared) > 10
    assert {name: own[name] for name in shared} == {name: pins[name] for name in shared}
