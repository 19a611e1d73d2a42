"""Rounding weights so that each one's error is made up for by those that are not yet rounded (GPTQ)."""

import numpy as np

from ...dialects.tensors import Array

DAMPING, SHRINKAGE = 0.01, 0.5
BLOCK = 64


def round_with_feedback(steps: Array, covariance: Array, count: int, high: int) -> Array:
    """Whole numbers near `steps`, [groups, inputs, outputs], that keep the error of the outputs small.

    With covariance = L L^T, the noise of errors E is |L^T E|^2. L is lower triangular, so from the last input to the
    first, each can cancel its row of that. `covariance` is of `count` vectors, and is used up.
    """
    order = np.argsort(np.einsum("gii->gi", covariance), axis=1, stable=True)
    factors = [_unit_factor(matrix, ranks, count) for matrix, ranks in zip(covariance, order, strict=True)]
    factor = np.stack(factors) if len(factors) > 1 else factors[0][None]
    groups = np.arange(len(order))[:, None]
    exact = steps[groups, order]
    errors = np.zeros_like(exact)
    for stop in range(exact.shape[1], 0, -BLOCK):
        start = max(stop - BLOCK, 0)
        wanted = exact[:, start:stop] + factor[:, stop:, start:stop].mT @ errors[:, stop:]
        for row in range(stop - 1, start - 1, -1):
            chosen = (factor[:, None, row + 1 : stop, row] @ errors[:, row + 1 : stop])[:, 0]
            chosen += wanted[:, row - start]
            np.minimum(np.maximum(np.rint(chosen, out=chosen), -high, out=chosen), high, out=chosen)
            np.subtract(exact[:, row], chosen, out=errors[:, row])
    exact -= errors
    errors[groups, order] = np.rint(exact, out=exact)
    return errors


def _unit_factor(matrix: Array, order: Array, count: int) -> Array:
    """The Cholesky factor of the reordered and damped covariance, with each column divided by its diagonal."""
    from scipy.linalg import LinAlgError, cholesky

    for side in (matrix, matrix.T):  # in place and by strips, as the matrix may be a tenth of all memory
        for start in range(0, len(order), BLOCK):
            side[start : start + BLOCK] = side[start : start + BLOCK, order]
    diagonal = np.einsum("ii->i", matrix)
    # Few vectors leave directions unseen, into which all the error would be pushed.
    diagonal += diagonal * (SHRINKAGE * len(order) / count) + DAMPING * diagonal.mean()
    try:
        factor = cholesky(matrix.T, lower=True, overwrite_a=True)
    except LinAlgError, ValueError:  # all inputs were equal, or their squares overflowed
        return np.eye(len(order), dtype=np.float32)
    factor /= factor.diagonal().copy()
    return factor
