"""A name that means something to each thing that might show it."""

from tests.support.models import identity, parse, write_model

# With no '/' or ':', so that a model may have it too.
ODD = (
    "<b id=made>'\"\\ $(touch made);`touch made` {a,b} %s [bold red]"
    "\r\nmade 1\n# \x1b[2J\x9b2J\x7f\x85\u2028\u202e\U000e0001é"
)


def write_odd_model(folder, name=ODD):
    """It gives back its one input, which has this name."""
    model = parse(identity("float"))
    model.graph.input[0].name = model.graph.node[0].input[0] = name
    return write_model(folder, model)
