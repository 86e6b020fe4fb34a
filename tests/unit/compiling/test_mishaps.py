from collections import Counter

import pytest

from rocm_wheels.compiling.launcher.header_store import is_mishap
from rocm_wheels.compiling.launcher.observer import Observation
from rocm_wheels.compiling.launcher.process import Outcome


@pytest.mark.parametrize(
    ("status", "messages", "expected"),
    [
        (137, b"", True),
        (143, b"", True),
        (1, b"note: this first\nLLVM ERROR: out of memory\n", True),
        (1, b"clang++: error: unable to execute command: Terminated\n", True),
        (1, b'a.cpp:7:3: error: no matching function\n    7 |   fail("out of memory");\n', False),
        (0, b"warning: out of memory\n", False),
    ],
)
def test_a_failure_of_the_machine_is_told_from_one_of_the_source(status, messages, expected):
    assert is_mishap(Observation(Outcome(status, 0, 0, 0), b"", messages, Counter())) == expected
