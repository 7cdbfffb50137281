"""The backend of `torch.compile(model, backend="jitfuse")`. PyTorch finds it through the package's entry point.

_backend.py     takes Dynamo's graph through AOTAutograd, which gives ATen graphs for inference, forward and backward
_prepare.py     says what PyTorch decomposes first, and what it saves for backward
_partition.py   cuts each into regions that we compile, and ops that PyTorch runs between them
_rules/         lowers each ATen op, with the values of _builder.py
_region.py      compiles a region, and runs it on PyTorch's tensors and threads
"""

from ._backend import backend, explain

__all__ = ["backend", "explain"]
