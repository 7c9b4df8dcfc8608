"""NumPy's maths on tensors, with NumPy's names and arguments, composed from the ops."""

from typing import TYPE_CHECKING

from . import linalg as linalg
from . import methods as methods
from . import numpy_protocol
from .arranging import *
from .complex_numbers import *
from .creation import *
from .elementwise import *
from .factorisations import *
from .joining import *
from .linalg import *
from .matrix_functions import *
from .picking import *
from .products import *
from .reductions import *
from .sampled import *
from .shapes import *
from .summaries import *

if not TYPE_CHECKING:  # each function that these files define is public, as tn.f and as np.f
    __all__ = sorted(numpy_protocol.OURS)
