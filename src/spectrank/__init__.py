"""Low-rank matrix and tensor recovery with spectral penalties, and a certificate of convergence."""

import sys

import lazy_loader

from .former_modules import FormerModules

__version__ = "0.3.0"

# Each name in __init__.pyi is imported on first use: Numba and scikit-learn are slow to load.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

sys.meta_path.append(FormerModules())
