"""Functions of a vector of singular values."""

from .berhu import Berhu
from .elastic_net import ElasticNet
from .equivalence import berhu_to_ksupport, ksupport_to_berhu
from .ksupport import KSupport
from .mirror import Entropy, Hypentropy, MirrorMap
from .penalty import Penalty
from .trace import Trace
