"""While a version loads, the text of what its Python code raises goes only to the log."""

import pytest

from modelet.errors import StartupError
from modelet.gate import before_serving
from modelet.loading.versions.manager import ModelManager
from modelet.spec.tensorflow import TensorflowServing
from tests.support.in_process import sources_at
from tests.support.models import DENSE, write_model
from tests.support.workers import own_workers

HEADER = "from modelet.adapters import Adapter, InvalidRequest; from modelet import errors\n"
CLASS = """class A(Adapter):
    def {}(self, *arguments): {}
    to_tensors = from_tensors = lambda self, given, context: self.convert()
"""
LAZY = """class Lazy:
    def __getattr__(self, name): raise OSError('hunter2')
    def __call__(self, given, context): ...
class A(Adapter): to_tensors = from_tensors = Lazy()
"""
CHECK = {"name": "c", "request": {"a": 1}, "expect": {"response": {"b": 1}}}


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    file = tmp_path_factory.mktemp("workers") / "log"
    with own_workers(file):
        yield file


@pytest.fixture
def assert_only_logged(tmp_path, log):
    def assert_only_logged(source, words):
        log.write_text("")
        write_model(tmp_path, DENSE)
        (tmp_path / "adapter.py").write_text(HEADER + source)
        adapter = {"python": {"entrypoint": "adapter:A"}}
        manager = ModelManager(gpu=None, before_serving=before_serving(TensorflowServing()))
        with pytest.raises(StartupError) as caught:
            manager.apply(sources_at(tmp_path, adapter=adapter, checks=[CHECK]))
        assert words in str(caught.value)
        assert "hunter2" not in str(caught.value)
        assert "hunter2" in log.read_text()

    return assert_only_logged


@pytest.mark.parametrize(
    ("place", "line"),
    [("{}", 2), (CLASS.format("__init__", "{}"), 3), (CLASS.format("convert", "{}"), 3)],
    ids=["import", "constructor", "check"],
)
@pytest.mark.parametrize(
    ("statement", "kind"),
    [
        ("int('hunter2')", "ValueError"),
        ("raise SystemExit('hunter2')", "SystemExit"),
        ("raise BaseException('hunter2')", "BaseException"),
        ("raise OSError from KeyError('hunter2')", "OSError"),
        ("raise InvalidRequest('hunter2')", "InvalidRequest"),
        ("raise errors.ModelLoadFailed('hunter2')", "ModelLoadFailed"),
        ("raise errors.InvalidSignature('hunter2')", "InvalidSignature"),
        ("__import__('hunter2')", "ModuleNotFoundError"),
        ("compile('key = (hunter2', 'hunter2', 'exec')", "SyntaxError"),
    ],
)
def test_an_exception_is_told_by_type_and_line(assert_only_logged, place, line, statement, kind):
    assert_only_logged(place.format(statement), f"{kind} in adapter.py, line {line}.")


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("\nkey = 'hunter2", "SyntaxError in adapter.py, line 3."),
        ("def __getattr__(name): raise OSError('hunter2')", "OSError in adapter.py, line 2."),
        (LAZY, "OSError in adapter.py, line 3."),
    ],
)
def test_so_is_code_that_does_not_compile_or_runs_late(assert_only_logged, source, words):
    assert_only_logged(source, words)
