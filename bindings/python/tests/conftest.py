import os

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("agreement")

# Nearly every example compiles a kernel. EXAMPLES=1000 searches further, and from a new seed.
settings.register_profile(
    "jitfuse",
    max_examples=int(os.environ.get("EXAMPLES", 60)),
    derandomize="EXAMPLES" not in os.environ,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("jitfuse")
