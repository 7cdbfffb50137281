"""Dynamic programming."""

import numpy as np

from bench.kernels.kernel import Array, kernel


@kernel(lambda r, n: (r.integers(1, 1000, (n, n), np.int32),), 250, 9)
def floyd_warshall(distance: Array) -> None:
    for k in range(len(distance)):
        distance[:] = np.minimum(distance, np.add.outer(distance[:, k], distance[k, :]))


@kernel(lambda r, n: (r.integers(0, 4, n), r.integers(0, 4, n + 3)), 90, 6)
def edit_distance(a: Array, b: Array) -> Array:
    table = np.zeros((len(a) + 1, len(b) + 1), np.int64)
    table[:, 0], table[0, :] = np.arange(len(a) + 1), np.arange(len(b) + 1)
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            table[i, j] = min(table[i - 1, j] + 1, table[i, j - 1] + 1, table[i - 1, j - 1] + (a[i - 1] != b[j - 1]))
    return table[-1, -1]


@kernel(lambda r, n: (np.log(r.random((48, 48))), np.log(r.random((48, 20))), r.integers(0, 20, n)), 1000, 9)
def viterbi(transition: Array, emission: Array, observed: Array) -> Array:
    steps = len(observed)
    best = emission[:, observed[0]]
    came_from = np.zeros((steps, len(transition)), dtype=np.int64)
    for t in range(1, steps):
        scores = best[:, None] + transition
        came_from[t] = scores.argmax(axis=0)
        best = scores.max(axis=0) + emission[:, observed[t]]
    path = np.zeros(steps, dtype=np.int64)
    path[-1] = best.argmax()
    for t in range(steps - 1, 0, -1):
        path[t - 1] = came_from[t, path[t]]
    return path


@kernel(lambda r, n: (r.random((n, 2 * n)),), 800, 9)
def seam_costs(energy: Array) -> Array:
    cost = energy.copy()
    for i in range(1, len(cost)):
        above = np.pad(cost[i - 1], 1, mode="edge")
        cost[i] += np.minimum(np.minimum(above[:-2], above[1:-1]), above[2:])
    return cost


@kernel(
    lambda r, n: (r.random((n, 4)), r.integers(0, n, (n, 4, 3)), r.dirichlet(np.ones(3), (n, 4)), 0.9, 30), 5000, 20
)
def value_iteration(reward: Array, successor: Array, chance: Array, discount: float, sweeps: int) -> Array:
    value = np.zeros(len(reward))
    for _ in range(sweeps):
        value = np.max(reward + discount * np.sum(chance * value[successor], axis=2), axis=1)
    return value
