"""TensorLy's completions, each with its rank chosen on a tenth of the training cells."""

import numpy as np
import tensorly
from tensorly.decomposition import parafac, tucker

RANKS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128)
PATIENCE = 2


def _tucker(start, seen, rank):
    ranks = [min(rank, length) for length in start.shape]
    return tensorly.tucker_to_tensor(tucker(start, ranks, mask=seen, random_state=0))


def _parafac(start, seen, rank):
    # The SVD start needs every mode to be as long as the rank.
    init = "svd" if rank <= min(start.shape) else "random"
    return tensorly.cp_to_tensor(parafac(start, rank, mask=seen, init=init, random_state=0))


METHODS = {"tucker": _tucker, "parafac": _parafac}


def tuned(method, X):
    """The completion of `X` at the best rank, and that rank. Gaps start at the mean."""

    def complete(seen, rank):
        return METHODS[method](np.where(seen, X, X[seen].mean()), seen.astype(float), rank)

    seen = ~np.isnan(X)
    held = seen & (np.random.default_rng(1).random(X.shape) < 0.1)
    errors = []
    for rank in RANKS:
        errors.append(np.linalg.norm((complete(seen & ~held, rank) - X)[held]))
        if len(errors) - np.argmin(errors) > PATIENCE:
            break
    best = RANKS[np.argmin(errors)]
    return complete(seen, best), best
