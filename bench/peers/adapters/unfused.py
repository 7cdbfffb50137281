"""jitfuse with one kernel for each op that the workload names."""

from functools import partial

from bench.peers.adapters import jitfuse

version = jitfuse.version
prepare = partial(jitfuse.prepare, fuse="off")
