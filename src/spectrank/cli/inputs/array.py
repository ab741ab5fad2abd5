"""The estimator for an array in NumPy's .npy format."""

from ...estimators.tensor.imputer import TensorImputer
from ..request import Request


def tensor_imputer(request: Request) -> TensorImputer:
    if request.max_rank is not None:
        raise ValueError("--max-rank does not apply to a .npy array")
    return TensorImputer(bounds=request.span("a .npy array"), **request.settings)
