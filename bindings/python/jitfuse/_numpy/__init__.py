"""The traced versions of NumPy's functions. Importing this enters them in the tracers' table, FUNCTIONS.

Parameters have NumPy's names and order. A call that a version does not take, or raises on, goes on to host_ops.py.
"""

from . import (  # noqa: F401
    creation,
    elementwise,
    formulas,
    host_ops,
    joining,
    methods,
    overwriting,
    products,
    reductions,
    searching,
    selections,
    shapes,
    statistics,
)
