"""What was measured, and the data terms that solvers see in its place."""

from .dense import Dense
from .entries import Entries
from .fourier import Fourier
from .linear import Linear
from .multitask import MultiTask
from .operator import Operator
from .pauli import Pauli
from .rank_one import RankOne
from .terms.choice import data_term
from .terms.entries import EntriesTerm, Residual
from .terms.sensing import SensingTerm
from .terms.term import DataTerm
