"""y += a * x, on buffers in GPU memory."""

import ctypes
from pathlib import Path

saxpy = ctypes.CDLL(str(next(Path(__file__).parent.glob("_kernels*.so")))).saxpy
saxpy.argtypes = [ctypes.c_float, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int]
