"""Fit a softmax regression, with or without a layer of rectified units."""

import numpy as np
from scipy.optimize import minimize

_PENALTY = 1e-4
# Twice the steps fit the examples better, and other images no better.
_LIMITS = {"maxiter": 40, "maxfun": 80}


def fit_softmax(
    inputs: np.ndarray,
    targets: np.ndarray,
    prior_weights: np.ndarray,
    n_units: int,
    penalty_scale: float = 1.0,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the hidden and the output weights, each row with its bias first.

    `inputs` and `targets` have a column for each example. The targets are weights, which
    add up to 1 in all. The penalty draws the inputs' own weights towards `prior_weights`.
    """
    n_given = 1 + len(inputs)
    targets = targets.astype(np.float32)
    units = np.ones((n_given + n_units, inputs.shape[1]), np.float32)
    given = units[:n_given]
    active = units[n_given:]
    masses = targets.sum(axis=0)
    given[1:] = inputs

    def unpack(flat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        hidden = flat[: n_units * n_given]
        output = flat[n_units * n_given :]
        return hidden.reshape(n_units, n_given), output.reshape(len(targets), len(units))

    size = n_units * n_given + len(targets) * len(units)
    center = np.zeros(size)
    penalties = np.full(size, _PENALTY * penalty_scale)
    unpack(center)[1][:, :n_given] = prior_weights
    for layer in unpack(penalties):
        layer[:, 0] = 0

    def compute_loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        hidden, output = unpack(flat.astype(np.float32))
        np.matmul(hidden, given, out=active)
        is_active = active > 0
        np.multiply(active, is_active, out=active)
        logits = output @ units
        logits -= logits.max(axis=0)
        errors = np.exp(logits.clip(-40, 0))  # Subnormal floats are slow.
        totals = errors.sum(axis=0)
        value = float(masses @ np.log(totals)) - float(np.einsum("kn,kn->", targets, logits))
        errors *= masses / totals
        errors -= targets
        hidden_gradient = output[:, n_given:].T @ errors
        hidden_gradient *= is_active
        gradient = np.concatenate([(hidden_gradient @ given.T).ravel(), (errors @ units.T).ravel()])
        penalty_gradient = penalties * (flat - center)
        return value + float(penalty_gradient @ (flat - center)) / 2, gradient + penalty_gradient

    start = center.copy()
    unpack(start)[0][:] = np.random.default_rng(0).normal(0, n_given**-0.5, (n_units, n_given))
    best = minimize(compute_loss, start, jac=True, method="L-BFGS-B", options=_LIMITS).x
    return unpack(best.astype(np.float32))
