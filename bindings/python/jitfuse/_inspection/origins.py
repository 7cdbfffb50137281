"""Whose code a module is, which decides how closely it is followed."""

import os
import site
import sys
from enum import IntEnum
from functools import cache


class Origin(IntEnum):
    USER = 0
    PACKAGE = 1  # installed
    STANDARD = 2  # Python, NumPy and SciPy, whose globals are taken never to change
    UNSEEN = 3  # nothing that it reads or changes reaches a result


_UNSEEN = """jitfuse importlib _frozen_importlib _frozen_importlib_external zipimport threading bdb pdb pydevd
    logging warnings _py_warnings traceback linecache absl loguru structlog rich tqdm ipykernel IPython _pytest"""
_ORIGINS = dict.fromkeys((*sys.stdlib_module_names, "numpy", "scipy"), Origin.STANDARD) | {"os": Origin.PACKAGE}
_ORIGINS |= dict.fromkeys(_UNSEEN.split(), Origin.UNSEEN)
_INSTALLED = (*site.getsitepackages(), site.getusersitepackages())
_STANDARD = os.path.dirname(os.__file__)


@cache
def origin_of(module: str | None) -> Origin:
    package = str(module).partition(".")[0]
    path = getattr(sys.modules.get(package), "__file__", None) or ""
    is_impostor = package in sys.stdlib_module_names and path and not path.startswith(_STANDARD)  # a user's signal.py
    if package in _ORIGINS and not is_impostor:
        return _ORIGINS[package]
    return Origin.PACKAGE if path.startswith(_INSTALLED) else Origin.USER
