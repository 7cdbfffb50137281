"""Option pricing and risk."""

import numpy as np

from bench.kernels.kernel import Array, kernel


@kernel(lambda r, n: (r.normal(size=(100, n)), 100.0, 105.0, 0.03, 0.2), 20_000, 50)
def asian_option(shocks: Array, spot: float, strike: float, rate: float, volatility: float) -> Array:
    steps, count = shocks.shape
    dt = 1 / steps
    paths = np.empty((steps + 1, count))
    paths[0] = spot
    for t in range(1, steps + 1):
        paths[t] = paths[t - 1] * np.exp((rate - 0.5 * volatility**2) * dt + volatility * np.sqrt(dt) * shocks[t - 1])
    return np.exp(-rate) * np.maximum(paths[1:].mean(axis=0) - strike, 0).mean()


@kernel(lambda r, n: (r.normal(size=(2, 100, n)), 100.0, 130.0, -0.7), 10_000, 50)
def heston_barrier(shocks: Array, strike: float, barrier: float, correlation: float) -> Array:
    _, steps, count = shocks.shape
    dt = 1 / steps
    price, variance, alive = np.full(count, 100.0), np.full(count, 0.04), np.ones(count, dtype=np.bool_)
    for t in range(steps):
        mixed = correlation * shocks[0, t] + np.sqrt(1 - correlation**2) * shocks[1, t]
        positive = np.maximum(variance, 0)
        price *= np.exp((0.03 - 0.5 * positive) * dt + np.sqrt(positive * dt) * shocks[0, t])
        variance += 2.0 * (0.04 - positive) * dt + 0.3 * np.sqrt(positive * dt) * mixed
        alive &= price < barrier
    return np.mean(np.maximum(price - strike, 0) * alive)


@kernel(lambda r, n: (np.linspace(80, 120, 16), 100.0, n), 400, 8)
def american_put_tree(strikes: Array, spot: float, steps: int) -> Array:
    up, growth = np.exp(0.2 / np.sqrt(steps)), np.exp(0.03 / steps)
    p = (growth - 1 / up) / (up - 1 / up)
    prices = spot * up ** np.arange(-steps, steps + 1, 2)
    values = np.maximum(strikes[:, None] - prices, 0)
    for i in range(steps, 0, -1):
        prices[:i] *= up
        held = (p * values[:, 1 : i + 1] + (1 - p) * values[:, :i]) / growth
        values[:, :i] = np.maximum(held, strikes[:, None] - prices[:i])
    return values[:, 0].copy()


@kernel(lambda r, n: (0.01 * r.normal(size=(n, 200)),), 2500, 20)
def drawdowns(returns: Array) -> tuple[Array, Array]:
    wealth = np.cumprod(1 + returns, axis=0)
    worst = np.max(1 - wealth / np.maximum.accumulate(wealth, axis=0), axis=0)
    return worst, np.sqrt(252) * np.nanmean(returns, axis=0) / np.nanstd(returns, axis=0)
