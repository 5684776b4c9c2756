"""`python stage.py PACKAGE SCRIPT ...` runs a script with the equisurv in the folder PACKAGE.

So a rule's conda environment needs no copy of equisurv, and runs the code whose digest was taken.
"""

import gc
import runpy
import sys
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location

# Imports make many objects and no garbage, and looking for some takes a fifth of their time.
gc.set_threshold(200_000)

package, script, *arguments = sys.argv[1:]
spec = spec_from_file_location("equisurv", f"{package}/__init__.py")
assert spec and spec.loader
sys.modules["equisurv"] = module_from_spec(spec)
spec.loader.exec_module(sys.modules["equisurv"])
import_module("equisurv.studies.workflow.stage").run_stage(
    runpy.run_path(script)["main"], arguments
)
