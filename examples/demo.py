"""Hide a fifth of a real table, fill it, and compare the error with that of the column mean.

The table is the Wine data (Aeberhard and Forina, UCI Machine Learning Repository, CC BY 4.0), as
shipped with scikit-learn: 13 chemical measurements of 178 wines.
"""

import numpy as np
from sklearn.datasets import load_wine

import spectrank as sr

truth = load_wine().data
hidden = np.random.default_rng(0).random(truth.shape) < 0.2
table = np.where(hidden, np.nan, truth)

imputer = sr.LowRankImputer()
filled = imputer.fit_transform(table)


def error(guess):
    misses = (guess - truth) / np.nanstd(table, axis=0)
    return np.sqrt(np.mean(misses[hidden] ** 2))


print(f"Wine data: {hidden.sum()} of {hidden.size} cells hidden")
print("RMSE on the hidden cells, in standard deviations:")
print(f"  column mean  {error(np.nanmean(table, axis=0)):.3f}")
print(f"  spectrank    {error(filled):.3f}")
print(imputer.model_)
