"""A Transformers folder's graph, built and run in the test's own process."""

import pytest

from modelet.adapters.base import ModelView
from modelet.adapters.binding import bind_adapter
from modelet.adapters.folder import ModelFolder
from modelet.adapters.python_api import Context
from modelet.backends.onnx import open_model
from modelet.backends.onnx.translators.transformers import translate
from modelet.errors import ModelLoadFailed
from modelet.loading.adapter import suggest
from modelet.model import Hardware
from modelet.storage import ModelFiles


class Translated:
    def __init__(self, folder, *outputs):
        """`outputs` may name inner nodes."""
        self._folder, self.file = folder, folder / "built.onnx"
        translate(folder, self.file)
        backend = open_model(self.file)
        whole = backend.describe().whole
        self._cut = whole._replace(outputs=outputs or whole.outputs)
        self._model = backend.load([self._cut], Hardware("cpu", workers=1, threads_per_worker=1))
        self.info = self._model.cuts[self._cut]

    def run(self, tensors):
        assert tensors.keys() == set(self._cut.inputs)
        return self._model.run(self._cut, [tensors[name] for name in self._cut.inputs], 0)

    def ask(self, **request):
        """Through the adapter that the folder calls for."""
        files = ModelFiles(self._folder, self._folder, "Transformers", digest="")
        outputs = {spec.name: spec for spec in self.info.outputs}
        view = ModelView(self.info.inputs, outputs, False, None, ModelFolder(files))
        adapter, context = bind_adapter(suggest(view), view), Context(request=request)
        inputs = adapter.reader.read(context)
        return adapter.writer.write(inputs, self._model.run(self._cut, inputs, 0), context)


def refusal(folder):
    """Why no graph is built. None of it may be left."""
    with pytest.raises(ModelLoadFailed) as caught:
        translate(folder, folder / "built.onnx")
    assert not list(folder.glob("built.*"))
    return str(caught.value)
