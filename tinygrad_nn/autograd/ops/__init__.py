"""Every op with its gradient rules, in its plainest form, on NumPy alone."""

from ..op import OPS as OPS
from ..op import Array as Array
from ..op import Op as Op
from ..op import Shape as Shape
from .activations import *
from .analytic import *
from .arithmetic import *
from .broadcasting import *
from .complex_numbers import *
from .costs import *
from .determinants import *
from .draws import *
from .factorisations import *
from .fourier import *
from .gaussian import *
from .indexing import *
from .layout import *
from .linalg import *
from .matrix_functions import *
from .precision import *
from .reductions import *
from .requirements import *
from .sequences import *
from .shares import *
from .special import *
from .tails import *
from .windows import *
