"""Four proposals of the independence sampler in `pairs.py`, for the price of one.

Most of a proposal's cost is the product of the features, [trial, weight], with its step from the Gaussian's centre.
Here a random direction is cut into four blocks, and each block is multiplied once. The four products are then added up
under four patterns of signs. A spherical distribution is unchanged by flipping signs, so each sum is itself a random
direction, and it gets a radius of its own.

The four members of such a *frame* go to four different chains. So every chain sees independent proposals, and has the
posterior as its stationary distribution. Several members in one chain would break that independence, and bias it.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from cuewise._core.typing import Floats

N_MEMBERS = 4
_SIGNS = linalg.hadamard(N_MEMBERS).astype(float)  # [member, block], as the compiled code has them
# The squares of the members' steps correlate by about one over the number of parameters. R-hat and effective sample
# sizes cannot see that, so with fewer parameters than this the chains would be too much alike.
_FEWEST_PARAMETERS = 48
_PROPOSALS_PER_PARAMETER = 8  # with fewer, multiplying the features by `basis` would cost more than frames save


class Frames(NamedTuple):
    """A member's step is `basis` times its signed direction, times its scale."""

    basis: Floats  # [parameter, axis]: a square root of the covariance, whose axes are the whitened coordinates
    directions: Floats  # [frame, axis]
    scales: Floats  # [member, frame]: the member's radius, over the length of its direction

    def steps(self) -> Floats:
        """Give the steps as [proposal, parameter]: every frame's first member, then every frame's second, and so on."""
        size = len(self.basis)
        n_frames = len(self.directions)
        by_block = np.empty((N_MEMBERS, n_frames, size))
        for block in range(N_MEMBERS):
            axes = slice(size * block // N_MEMBERS, size * (block + 1) // N_MEMBERS)
            np.matmul(self.directions[:, axes], self.basis[:, axes].T, out=by_block[block])
        by_member = _SIGNS @ by_block.reshape(N_MEMBERS, -1)
        steps = by_member.reshape(-1, size)
        steps *= self.scales.reshape(-1, 1)
        return steps


def are_worthwhile(n_chains: int, n_iterations: int, size: int) -> bool:
    """Say whether these chains can share frames, and would gain by it, for a density of `size` parameters."""
    chains_fill_frames = n_chains % N_MEMBERS == 0
    has_enough_proposals = n_chains * n_iterations >= _PROPOSALS_PER_PARAMETER * size
    return chains_fill_frames and size >= _FEWEST_PARAMETERS and has_enough_proposals


def random_basis(factor: Floats, rng: np.random.Generator) -> Floats:
    """Rotate a covariance's root at random.

    Otherwise each parameter would lie mostly in one block, and the members would all
    move it by the same amount, up to sign.
    """
    rotation, _ = np.linalg.qr(rng.standard_normal(factor.shape))
    return factor @ rotation
