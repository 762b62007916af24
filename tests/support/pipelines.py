"""Pipelines as `spec.pipelines` has them, and small models to join."""

from tests.support.in_process import serve_models
from tests.support.models import write_model

ADD = "(float[N] a, float[N] b) => (float[N] y) { y = Add(a, b) }"


def links(sources):
    return [{"name": name, "from": source} for name, source in sources.items()]


def step(name, model=None, *, signature=None, version=None, **inputs):
    """The model has the step's name, unless another is given."""
    fields = {"name": name, "model": model or name, "signature": signature, "version": version}
    return {k: v for k, v in fields.items() if v is not None} | {"inputs": links(inputs)}


def pipeline(*steps, name="p", checks=(), **outputs):
    extra = {"checks": list(checks)} if checks else {}
    return {"name": name, "steps": list(steps), "outputs": links(outputs), **extra}


def chain(*models, **fields):
    """Of models that take `x` and give `y`, as it does itself."""
    sources = ["request.x", *(f"{name}.y" for name in models)]
    steps = (step(name, x=source) for name, source in zip(models, sources, strict=False))
    return pipeline(*steps, y=sources[-1], **fields)


def serve_graphs(folder, *pipelines, **graphs):
    """Each of `graphs` is a model's text, or that and further fields of its spec."""
    models = []
    for name, given in graphs.items():
        graph, fields = (given, {}) if isinstance(given, str) else given
        models.append({"name": name, "uri": str(write_model(folder / name, graph)), **fields})
    return serve_models(*models, pipelines=pipelines)


def predict(client, name="p", **body):
    return client.post(f"/v1/models/{name}:predict", json=body)
