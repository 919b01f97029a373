import shutil
import subprocess

import pytest

from benchmark.core import hashing
from benchmark.core.hashing import hash_code

# Python 3.12 parses f-strings anew, and gives functions and classes a further field.
CODE = """
class A(B, metaclass=C):
    def f(self, x, /, *, width=None):
        for (a, b), *c in x:
            yield f"{a['k']!r:>{width}} " "and" f" {b=}{c:{width}.2f}", u"\\U0001fae8", lambda: (a := 1e-3)
"""
HASH = "4637b1589f1e6a487052fd42"


def test_the_hash_of_some_code_is_this_under_every_python():
    assert hash_code(CODE) == HASH


@pytest.mark.parametrize("version", ["3.12", "3.13"])
def test_another_python_on_this_machine_agrees(version):
    python = shutil.which(f"python{version}")
    if not python or subprocess.run([python, "-c", ""], capture_output=True).returncode:
        pytest.skip(f"needs python{version} on the path")
    program = f"import runpy, sys; print(runpy.run_path({hashing.__file__!r})['hash_code'](sys.stdin.read()))"
    assert subprocess.run([python, "-c", program], input=CODE, capture_output=True, text=True).stdout.strip() == HASH


def test_comments_docstrings_and_layout_do_not_count():
    plain = "def f(x):\n    return x + 'a'\n"
    assert hash_code('"""Module."""\ndef f( x ):  # why\n\n    """Doc."""\n    return (x + "a")\n') == hash_code(plain)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("x = 1", "x = 1.0"),
        ("x = 0", "x = False"),
        ("x = None", "x = 'None'"),
        ("f'{a}b'", "x = f'b{a}'"),
        ("x[1:]", "x[:1]"),
    ],
)
def test_any_other_change_counts(first, second):
    assert hash_code(first) != hash_code(second)
