"""An independence sampler, for posteriors that are close to a Gaussian.

A proposal is a pair of points, mirrored about the Gaussian's centre. It is accepted by the sum of their importance
weights, in which the posterior's skew cancels, and one of the two is then kept in proportion to its own. The pair costs
one product with the data, where an iteration of HMC costs three or more.

As in HMC, an estimate of an energy decides a step only when every energy within its bound would decide alike.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.linalg import blas

from cuewise._core import seeding
from cuewise._core.chunks import ENTRIES
from cuewise._core.typing import Bools, Floats, Ints
from cuewise._ext import variates
from cuewise._ext.pairs import place, walk
from cuewise._sampling import frames
from cuewise._sampling.gaussian import Gaussian
from cuewise._sampling.run import Draws, Run, keep_thinned

# A pilot, which is also the warm-up, measures the SD of the log weights that Gaussian proposals would have. Past this
# limit, chains stick too often in the posterior's tails.
_N_PILOT, _MOST_SPREAD, _FEWEST_WARMUP = 256, 0.17, 16
_LONGEST_STAY = 40  # at one point. A longer one shows a tail that the pilot missed
_LARGEST_ROUND = 8 * ENTRIES  # entries of the proposals that are held at once


class Mirror(NamedTuple):
    """A density about a centre. Steps are [pair, parameter], and energies are [side, pair], up to one constant."""

    # The energies, and a bound on each pair's errors. It is also given the frames that made the steps, if any did.
    estimate: Callable[[Floats, frames.Frames | None], tuple[Floats, Floats]]
    exact: Callable[[Floats], Floats]


class _Proposals(NamedTuple):
    """Arrays are [chain, iteration], but for the side in front of `log_weights`."""

    steps: Floats
    log_weights: Floats
    slack: Floats
    log_proposal: Floats
    radius_squared: Floats


class _Chains:
    def __init__(self, mirror: Mirror, gaussian: Gaussian, run: Run) -> None:
        self.mirror, self.gaussian, self.n_chains, self.size = mirror, gaussian, run.n_chains, len(gaussian.centre)
        self.rng = np.random.Generator(np.random.SFC64(run.seed))
        self.stream = seeding.stream(self.rng)
        self.df = 4 * self.size + 10  # of the proposals' t distribution. With lighter tails, chains stick
        self.held: _Proposals | None = None

    def propose(self, n: int) -> _Proposals:
        shape = self.n_chains, n
        if frames.are_worthwhile(self.n_chains, n, self.size):
            source, radius_squared = self._draw_frames(self.n_chains * n)
            steps = source.steps()
        else:
            source = None
            steps, radius_squared = self._draw_steps(self.n_chains * n)
        log_proposal = -(self.df + self.size) / 2 * np.log1p(radius_squared / self.df)
        energies, slack = self.mirror.estimate(steps, source)
        log_weights = (-energies - log_proposal).reshape(2, *shape)
        per_pair = (part.reshape(shape) for part in (slack, log_proposal, radius_squared))
        return _Proposals(steps.reshape(*shape, -1), log_weights, *per_pair)

    def _draw_steps(self, n_proposals: int) -> tuple[Floats, Floats]:
        """Give steps from the t distribution, and their squared lengths in the Gaussian's SDs."""
        u = self._standard_normals(n_proposals)
        u *= np.sqrt(self.df / self.rng.chisquare(self.df, (n_proposals, 1)))
        radius_squared = np.vecdot(u, u)
        return blas.dtrmm(1.0, self.gaussian.factor, u.T, overwrite_b=True).T, radius_squared

    def _draw_frames(self, n_proposals: int) -> tuple[frames.Frames, Floats]:
        """Give frames whose members have the same t distribution, and the members' squared lengths."""
        directions = self._standard_normals(n_proposals // frames.N_MEMBERS)
        radius_squared = self.size * self.rng.f(self.size, self.df, (frames.N_MEMBERS, len(directions)))
        scales = np.sqrt(radius_squared / np.vecdot(directions, directions))
        return frames.Frames(self._basis, directions, scales), radius_squared.ravel()

    @cached_property
    def _basis(self) -> Floats:
        return frames.random_basis(self.gaussian.factor, self.rng)

    def _standard_normals(self, n_rows: int) -> Floats:
        values = np.empty((n_rows, self.size))
        variates.normal(self.stream, values.ravel())
        return values

    def mend(self, proposals: _Proposals) -> None:
        """Replace the estimates that are too rough to be of any use."""
        self._make_exact(proposals, ~(proposals.slack < 1))

    def advance(self, proposals: _Proposals) -> tuple[Floats, Floats, int]:
        """Give the draws, their steps' chances of acceptance, and the longest stay at one point.

        The first of each chain's proposals gives up its place to the one that the chain holds.
        """
        if self.held is not None:
            proposals.steps[:, :1], proposals.log_weights[..., :1] = self.held[:2]
            for part, held_part in zip(proposals[2:], self.held[2:], strict=True):
                part[:, :1] = held_part
        self.mend(proposals)
        limits: Floats = self.rng.standard_exponential(proposals.slack.shape)
        held: Ints = np.empty(limits.shape, np.intp)
        side_limits = self.rng.logistic(size=limits.shape)
        chain = np.arange(self.n_chains)[:, None]
        while True:
            of_pairs, is_doubtful = np.logaddexp(*proposals.log_weights), np.zeros(held.shape, bool)
            walk(of_pairs, proposals.slack, limits, held, is_doubtful.view(np.uint8))
            # The side is drawn afresh at every step, also after a rejection.
            side_margins = np.subtract(*proposals.log_weights)[chain, held] - side_limits
            in_doubt = np.nonzero(np.abs(side_margins) < 2 * proposals.slack[chain, held])
            is_doubtful[in_doubt[0], held[in_doubt]] = True
            if not is_doubtful.any():
                break
            self._make_exact(proposals, is_doubtful)
        self.held = _picked(proposals, held[:, -1:])
        draws = np.empty((self.n_chains, held.shape[1] - 1, self.size))
        place(proposals.steps, held[:, 1:], side_margins[:, 1:], self.gaussian.centre, draws)
        acceptance = np.exp(np.minimum(of_pairs[:, 1:] - of_pairs[chain, held[:, :-1]], 0))
        return draws, acceptance, int((np.arange(held.shape[1]) - held).max())

    def _make_exact(self, proposals: _Proposals, which: Bools) -> None:
        if which.any():
            proposals.log_weights[:, which] = -self.mirror.exact(proposals.steps[which]) - proposals.log_proposal[which]
            proposals.slack[which] = 0


def _picked(proposals: _Proposals, iterations: Ints) -> _Proposals:
    at = np.arange(len(iterations))[:, None], iterations
    steps, log_weights, *per_pair = proposals
    return _Proposals(steps[at], log_weights[:, *at], *(part[at] for part in per_pair))


def _spread_if_gaussian(pilot: _Proposals) -> float:
    """Give the SD that the pairs' log weights would have, had the Gaussian itself proposed them."""
    log_ratios = -pilot.radius_squared / 2 - pilot.log_proposal
    shares = special.softmax(log_ratios)
    log_weights = np.logaddexp(*pilot.log_weights) - log_ratios
    gaps = log_weights - np.sum(shares * log_weights)
    return float(np.sqrt(np.sum(shares * gaps**2)))


def sample(mirror: Mirror, gaussian: Gaussian, run: Run) -> Draws | None:
    """Give None if the Gaussian is not close enough."""
    chains, n_warmup = _Chains(mirror, gaussian, run), max(-(-_N_PILOT // run.n_chains), _FEWEST_WARMUP)
    pilot = chains.propose(1 + n_warmup)
    if np.mean(pilot.slack < 1) < 0.5:  # exact energies would cost more than HMC's gradients
        return None
    chains.mend(pilot)
    if not _spread_if_gaussian(pilot) < _MOST_SPREAD:
        return None
    chains.advance(pilot)

    draws, rates = np.empty((run.n_chains, run.n_draws, chains.size)), np.empty((run.n_chains, run.n_draws, 1))
    total, total_acceptance = run.n_draws * run.thin, 0.0
    length = max(_LARGEST_ROUND // (run.n_chains * max(chains.size, 16)), 2 * _LONGEST_STAY)
    run.progress.total = total
    for start in range(0, total, length):
        span = slice(start, min(start + length, total))
        found, acceptance, longest_stay = chains.advance(chains.propose(1 + span.stop - start))
        if longest_stay > _LONGEST_STAY:
            return None
        if found.shape == draws.shape and run.thin == 1:  # in a small fit, a copy into fresh pages would be felt
            draws = found
        else:
            keep_thinned(found, span, run.thin, draws)
        keep_thinned(acceptance[..., None], span, run.thin, rates)
        total_acceptance += float(acceptance.mean(axis=0).sum())
        run.progress.update(span.stop - start)
    stats = {"n_warmup": n_warmup, "n_steps": 0, "acceptance": total_acceptance / total}
    stats |= {"n_divergent": 0, "other_mode_share": 0.0}
    return Draws(draws, stats, {"diverging": np.zeros(rates.shape[:2], bool), "acceptance_rate": rates[..., 0]})
