"""The rules that lower ATen's ops to ours. Importing a module fills its rows of the table."""

from . import attention, elementwise, indexing, layers, reductions, views, windows  # noqa: F401
from .table import FREE, RULES

__all__ = ["FREE", "RULES"]
