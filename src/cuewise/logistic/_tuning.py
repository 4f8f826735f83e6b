"""The warm-up: how many steps a trajectory takes, how long it lasts, and which Gaussian whitens the posterior."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cuewise._typing import Floats
from cuewise.logistic._design import inverse_root
from cuewise.logistic._target import Gaussian

if TYPE_CHECKING:
    from cuewise.logistic._hmc import Chains

MAX_STEPS = 256
P = dict(lo=0.8, hi=1.3, rej=0.2, ridge=1.0, power=0.5, blend=0.5, windows=(20, 40, 80, 120, 60), easy=3)


class Trajectory(NamedTuple):
    n_steps: int
    duration: float

    @property
    def durations(self) -> tuple[float, float]:
        return P["lo"] * self.duration, P["hi"] * self.duration


def acceptance(errors: Floats) -> Floats:
    return np.exp(-np.maximum(errors, 0))


class StepSize:
    def __init__(self) -> None:
        self.duration = np.pi / 2
        self.roughness = 0.1 / (self.duration / 4) ** 2  # rejections per squared step
        self.count = 0

    def trajectory(self) -> Trajectory:
        n = np.arange(1, MAX_STEPS + 1)
        rejection = self.roughness * (self.duration / n) ** 2
        cost = np.log(n + 2) + rejection / (2 * P["rej"])
        best = int(cost.argmin()) + 1
        return Trajectory(best, min(self.duration, best * np.sqrt(0.3 / self.roughness)))

    def learn(self, trajectory: Trajectory, errors: Floats) -> None:
        rejection = 1 - 1 / np.mean(1 / np.maximum(acceptance(errors).mean(axis=1), 0.02))
        seen = (1e-4 - np.log1p(-rejection)) / (trajectory.duration / trajectory.n_steps) ** 2
        self.count += 1
        self.roughness += (seen - self.roughness) / self.count


def better_gaussian(draws: Floats, gradients: Floats) -> Gaussian:
    n, size = draws.shape
    prior = P["ridge"] * size

    def cov(x):
        x = x - x.mean(axis=0)
        return (x.T @ x + prior * np.eye(size)) / (n + prior)

    root = np.linalg.cholesky(cov(draws))
    values, vectors = np.linalg.eigh(root.T @ cov(gradients) @ root)
    half = np.linalg.solve(root.T, vectors * values ** (P["blend"] / 2))
    factor = inverse_root(half @ half.T)
    shrink = 1 / np.maximum(values, 1)
    correction = root @ (vectors @ (shrink * (vectors.T @ (root.T @ gradients.mean(axis=0)))))
    return Gaussian(draws.mean(axis=0) - correction, factor)


def warm_up(chains: "Chains", n_warmup: int | None) -> Trajectory:
    step = StepSize()
    size = chains.target.size
    for index, length in enumerate(P["windows"]):
        last = index == len(P["windows"]) - 1
        draws, gradients = np.empty((2, chains.count, length, size))
        step.count = 0
        for start in range(0, length, 10):
            trajectory = step.trajectory()
            span = slice(start, start + 10)
            draws[:, span], errors = chains.advance(10, trajectory, gradients=gradients[:, span])
            if start == 10 or index == 0:
                step.count = 0
            step.learn(trajectory, errors)
        if P.get("log"):
            print(index, step.trajectory(), 1 - acceptance(errors).mean())
        if last or (index and step.trajectory().n_steps <= P["easy"]):
            break
        skip = length // 4
        u, g = (x[:, skip:].reshape(-1, size) for x in (draws, gradients))
        if index == 0:
            within = Gaussian(
                (u - g / np.maximum(g.var(axis=0).mean() / u.var(axis=0).mean(), 1)).mean(axis=0), np.eye(size)
            )
        else:
            within = better_gaussian(u, g)
            w = within.whiten(u.T)
            step.duration = np.pi / 2 * max(1, w.var(axis=1).mean()) ** P["power"]
        chains.rewhiten(within)
    return step.trajectory()
