"""An independence sampler, for posteriors that are close to a Gaussian.

A proposal is a pair of points, mirrored about the Gaussian's centre: the centre plus a step, and the centre less it.
The pair is accepted by the sum of their importance weights, in which the posterior's skew cancels, and one of its two
*sides* is then kept in proportion to its own weight. The pair costs one product with the data, where an iteration of
HMC costs three or more.

Energies are first estimated, with a bound on their error that is called their *slack*. As in HMC, an estimate decides a
step only when every energy within its bound would decide alike.
"""

import math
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

# A pilot, which is also the warm-up, measures the SD of the log weights that Gaussian proposals would have.
_N_PILOT = 256  # pairs, over all chains
_FEWEST_WARMUP = 16  # iterations of each chain
_MOST_LOG_WEIGHT_SD = 0.17  # past which chains stick too often in the posterior's tails
_MOST_SLACK = 1  # from which an estimate is too rough to be of any use
_LONGEST_STAY = 40  # at one pair. A longer one shows a tail that the pilot missed
_LARGEST_ROUND = 8 * ENTRIES  # entries of the proposals that are held at once


class Mirror(NamedTuple):
    """A density about a centre. Steps are [pair, parameter], and energies are [side, pair], up to one constant."""

    # This gives the energies and each pair's slack. It is also given the frames that made the steps, if any did.
    estimate: Callable[[Floats, frames.Frames | None], tuple[Floats, Floats]]
    exact: Callable[[Floats], Floats]


class _Proposals(NamedTuple):
    steps: Floats  # [chain, iteration, parameter]
    log_weights: Floats  # [side, chain, iteration]
    slack: Floats  # [chain, iteration], as are the rest
    log_proposal: Floats  # the log density of the step, up to a constant
    radius_squared: Floats  # the step's squared length, in the Gaussian's SDs

    def pair_log_weights(self) -> Floats:
        """Give the log of the sum of the two sides' weights."""
        plus, minus = self.log_weights
        return np.logaddexp(plus, minus)

    def log_odds_of_plus(self) -> Floats:
        plus, minus = self.log_weights
        return plus - minus

    def picked(self, iterations: Ints) -> "_Proposals":
        """Copy out each chain's own `iterations`, [chain, pick]."""
        chain = np.arange(len(iterations))[:, None]
        return _Proposals(
            self.steps[chain, iterations],
            self.log_weights[:, chain, iterations],
            self.slack[chain, iterations],
            self.log_proposal[chain, iterations],
            self.radius_squared[chain, iterations],
        )

    def replace_first(self, other: "_Proposals") -> None:
        """Overwrite each chain's first proposal with its only one in `other`."""
        self.steps[:, :1] = other.steps
        self.log_weights[..., :1] = other.log_weights
        self.slack[:, :1] = other.slack
        self.log_proposal[:, :1] = other.log_proposal
        self.radius_squared[:, :1] = other.radius_squared


class _Decisions(NamedTuple):
    """Each is [chain, iteration]."""

    held: Ints  # the proposal that the chain holds after the iteration
    side_margins: Floats  # positive where the draw is the centre plus the step, rather than less it
    pair_log_weights: Floats  # on which the decisions were made


class _Round(NamedTuple):
    draws: Floats  # [chain, iteration, parameter]
    acceptance: Floats  # [chain, iteration]: each proposal's chance of being accepted
    longest_stay: int  # in iterations at one pair


class _Chains:
    """All the chains of a run. They advance in rounds, for which the proposals are drawn and weighed beforehand."""

    def __init__(self, mirror: Mirror, gaussian: Gaussian, run: Run) -> None:
        self.mirror = mirror
        self.gaussian = gaussian
        self.n_chains = run.n_chains
        self.size = len(gaussian.centre)
        self.rng = np.random.Generator(np.random.SFC64(run.seed))
        self.stream = seeding.stream(self.rng)
        self.df = 4 * self.size + 10  # of the proposals' t distribution. With lighter tails, chains stick
        self.current: _Proposals | None = None  # the pair at which each chain ended the last round

    def propose(self, n: int) -> _Proposals:
        """Draw n pairs for each chain, and estimate their importance weights."""
        n_pairs = self.n_chains * n
        if frames.are_worthwhile(self.n_chains, n, self.size):
            source, radius_squared = self._draw_frames(n_pairs)
            steps = source.steps()
        else:
            source = None
            steps, radius_squared = self._draw_steps(n_pairs)
        log_proposal = -(self.df + self.size) / 2 * np.log1p(radius_squared / self.df)
        energies, slack = self.mirror.estimate(steps, source)
        log_weights = -energies - log_proposal

        # Each chain takes a run of consecutive steps, so it never gets two members of one frame.
        by_chain = (self.n_chains, n)
        return _Proposals(
            steps.reshape(*by_chain, -1),
            log_weights.reshape(2, *by_chain),
            slack.reshape(by_chain),
            log_proposal.reshape(by_chain),
            radius_squared.reshape(by_chain),
        )

    def _draw_steps(self, n_pairs: int) -> tuple[Floats, Floats]:
        """Give steps from the t distribution, [pair, parameter], and their squared lengths in the Gaussian's SDs."""
        u = self._standard_normals(n_pairs)
        u *= np.sqrt(self.df / self.rng.chisquare(self.df, (n_pairs, 1)))
        radius_squared = np.vecdot(u, u)
        steps = blas.dtrmm(1.0, self.gaussian.factor, u.T, overwrite_b=True).T  # u @ factor', in place
        return steps, radius_squared

    def _draw_frames(self, n_pairs: int) -> tuple[frames.Frames, Floats]:
        """Give frames whose members have the same t distribution, and the members' squared lengths."""
        n_frames = n_pairs // frames.N_MEMBERS
        directions = self._standard_normals(n_frames)
        # A t vector in d dimensions has a uniform direction, and a squared length of d times an F(d, df) variate.
        radius_squared = self.size * self.rng.f(self.size, self.df, (frames.N_MEMBERS, n_frames))
        scales = np.sqrt(radius_squared / np.vecdot(directions, directions))
        return frames.Frames(self._basis, directions, scales), radius_squared.ravel()

    @cached_property
    def _basis(self) -> Floats:
        return frames.random_basis(self.gaussian.factor, self.rng)

    def _standard_normals(self, n_rows: int) -> Floats:
        values = np.empty((n_rows, self.size))
        variates.normal(self.stream, values.ravel())
        return values

    def advance(self, proposals: _Proposals) -> _Round:
        """Run the chains through these proposals, which gives one draw fewer than there are proposals.

        A chain starts from its first proposal. After the first round, the pair that it last held takes that place.
        """
        if self.current is not None:
            proposals.replace_first(self.current)
        self.replace_rough_estimates(proposals)
        held, side_margins, pair_log_weights = self._decide(proposals)
        self.current = proposals.picked(held[:, -1:])

        n_proposals = held.shape[1]
        draws = np.empty((self.n_chains, n_proposals - 1, self.size))
        place(proposals.steps, held[:, 1:], side_margins[:, 1:], self.gaussian.centre, draws)

        chain = np.arange(self.n_chains)[:, None]
        log_ratios = pair_log_weights[:, 1:] - pair_log_weights[chain, held[:, :-1]]
        acceptance = np.exp(np.minimum(log_ratios, 0))
        longest_stay = int((np.arange(n_proposals) - held).max())
        return _Round(draws, acceptance, longest_stay)

    def _decide(self, proposals: _Proposals) -> _Decisions:
        """Accept or reject each pair, and choose each draw's side, just as exact energies would.

        The random thresholds are drawn once. The decisions are then made again, with more and more exact energies,
        until the slack leaves none in doubt.
        """
        shape = proposals.slack.shape
        # A pair is accepted unless its log weight is lower by more than an exponential variate, −log(uniform).
        allowed_falls: Floats = self.rng.standard_exponential(shape)
        # The side is drawn afresh at every step, also after a rejection. A logistic variate is below some log odds with
        # just the probability that they stand for.
        side_thresholds = self.rng.logistic(size=shape)

        held: Ints = np.empty(shape, np.intp)
        chain = np.arange(self.n_chains)[:, None]
        while True:
            pair_log_weights = proposals.pair_log_weights()
            is_doubtful = np.zeros(shape, bool)
            walk(pair_log_weights, proposals.slack, allowed_falls, held, is_doubtful.view(np.uint8))

            # Each side's log weight may be off by the slack, so their difference may be off by twice that.
            side_margins = proposals.log_odds_of_plus()[chain, held] - side_thresholds
            close_chain, close_iteration = np.nonzero(np.abs(side_margins) < 2 * proposals.slack[chain, held])
            is_doubtful[close_chain, held[close_chain, close_iteration]] = True

            if not is_doubtful.any():
                return _Decisions(held, side_margins, pair_log_weights)
            self._make_exact(proposals, is_doubtful)

    def replace_rough_estimates(self, proposals: _Proposals) -> None:
        is_usable = proposals.slack < _MOST_SLACK  # which a NaN is not
        self._make_exact(proposals, ~is_usable)

    def _make_exact(self, proposals: _Proposals, which: Bools) -> None:
        """Replace the estimated weights of some pairs, [chain, iteration], with exact ones."""
        if which.any():
            energies = self.mirror.exact(proposals.steps[which])
            proposals.log_weights[:, which] = -energies - proposals.log_proposal[which]
            proposals.slack[which] = 0


def sample(mirror: Mirror, gaussian: Gaussian, run: Run) -> Draws | None:
    """Draw from a density that is mirrored about the Gaussian's centre. Give None if that is not close enough to it."""
    chains = _Chains(mirror, gaussian, run)
    n_warmup = max(math.ceil(_N_PILOT / run.n_chains), _FEWEST_WARMUP)
    if not _passes_pilot(chains, n_warmup):
        return None

    draws = np.empty((run.n_chains, run.n_draws, chains.size))
    acceptance = np.empty((run.n_chains, run.n_draws, 1))
    total_acceptance = 0.0
    n_iterations = run.n_draws * run.thin
    entries_per_iteration = run.n_chains * max(chains.size, 16)
    round_length = max(_LARGEST_ROUND // entries_per_iteration, 2 * _LONGEST_STAY)
    run.progress.total = n_iterations

    for start in range(0, n_iterations, round_length):
        length = min(round_length, n_iterations - start)
        span = slice(start, start + length)
        latest = chains.advance(chains.propose(1 + length))
        if latest.longest_stay > _LONGEST_STAY:
            return None
        if latest.draws.shape == draws.shape and run.thin == 1:
            draws = latest.draws  # in a small fit, a copy into fresh pages would be felt
        else:
            keep_thinned(latest.draws, span, run.thin, draws)
        keep_thinned(latest.acceptance[..., None], span, run.thin, acceptance)
        total_acceptance += float(latest.acceptance.mean(axis=0).sum())
        run.progress.update(length)

    stats = {
        "n_warmup": n_warmup,
        "n_steps": 0,
        "acceptance": total_acceptance / n_iterations,
        "n_divergent": 0,
        "other_mode_share": 0.0,
    }
    diverging = np.zeros((run.n_chains, run.n_draws), bool)
    return Draws(draws, stats, {"diverging": diverging, "acceptance_rate": acceptance[..., 0]})


def _passes_pilot(chains: _Chains, n_warmup: int) -> bool:
    """Say whether this sampler suits the density. If it does, the pilot's proposals warm the chains up."""
    pilot = chains.propose(1 + n_warmup)
    usable_share = np.mean(pilot.slack < _MOST_SLACK)
    if usable_share < 0.5:  # exact energies would cost more than HMC's gradients
        return False
    chains.replace_rough_estimates(pilot)
    if not _log_weight_sd_if_gaussian(pilot) < _MOST_LOG_WEIGHT_SD:
        return False
    chains.advance(pilot)
    return True


def _log_weight_sd_if_gaussian(pilot: _Proposals) -> float:
    """Give the SD that the pairs' log weights would have, had the Gaussian itself proposed them.

    The t distribution proposed them, so they are reweighted by the ratio of the two densities.
    """
    log_gaussian_over_t = -pilot.radius_squared / 2 - pilot.log_proposal
    shares = special.softmax(log_gaussian_over_t)
    log_weights = pilot.pair_log_weights() - log_gaussian_over_t
    deviations = log_weights - np.sum(shares * log_weights)
    return float(np.sqrt(np.sum(shares * deviations**2)))
