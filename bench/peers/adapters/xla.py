"""XLA, through jax.jit, dispatched on the calling thread. Its pool follows the CPU affinity."""

from typing import Any

import jax
import jax.numpy as jnp

from bench.peers.adapters import Settings
from bench.peers.case import Call, Case
from bench.peers.source import DTYPES, Array, as_tuple, bind

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_cpu_enable_async_dispatch", False)


def standardize(x: Any) -> Any:
    return jax.nn.standardize(x, axis=-1, epsilon=1e-5)


def group_norm(x: Any, weight: Any, bias: Any, num_groups: int) -> Any:
    normal = standardize(x.reshape(x.shape[0], num_groups, -1)).reshape(*x.shape[:2], -1)
    return (normal * weight[:, None] + bias[:, None]).reshape(x.shape)


def depth_to_space(x: Any, block_size: int, mode: str) -> Any:
    assert mode == "CRD"
    batch, _, height, width = x.shape
    blocks = x.reshape(batch, -1, block_size, block_size, height, width)
    return blocks.transpose(0, 1, 4, 2, 5, 3).reshape(batch, -1, height * block_size, width * block_size)


OPS = {
    **vars(jnp),
    **DTYPES,
    **{name: getattr(jax.nn, name) for name in ("log_softmax", "relu", "sigmoid", "silu", "softmax", "softplus")},
    "depth_to_space": depth_to_space,
    "erf": jax.lax.erf,
    "gelu": lambda x: x * 0.5 * (1 + jax.lax.erf(x * 0.5**0.5)),  # jax.nn.gelu goes through the slower erfc
    "group_norm": group_norm,
    "layer_norm": lambda x, weight, bias: standardize(x) * weight + bias,
    "take": lambda table, indices: table[indices],
}


def version() -> str:
    return f"jax {jax.__version__}"


def prepare(case: Case, inputs: dict[str, Array], _outputs: tuple[Array, ...], _settings: Settings) -> Call:
    arrays = [jax.device_put(array) for array in inputs.values()]
    compiled = jax.jit(bind(case.source.read_text(), OPS, lambda constant: constant))

    def call() -> Any:
        results = as_tuple(compiled(*arrays))
        results[0].block_until_ready()  # one executable makes them all
        return results

    return call
