"""Importing this teaches tracers NumPy. Each module enters its functions in _tracer.FUNCTIONS."""

from . import _arrangements, _creation, _floats, _functions, _host, _products, _selections, _statistics  # noqa: F401
