"""Every protocol that the server speaks."""

from collections.abc import Sequence

from modelet.protocols.cohere.routes import cohere
from modelet.protocols.common import page_routes, probe_routes
from modelet.protocols.deeplearning4j.routes import deeplearning4j
from modelet.protocols.mlflow.routes import mlflow
from modelet.protocols.open_inference.routes import open_inference
from modelet.protocols.openai.routes import openai
from modelet.protocols.routes import Answer, ProtocolSettings, Route, WireProtocol
from modelet.protocols.table import RouteTable
from modelet.protocols.tei.routes import tei
from modelet.protocols.tensorflow.routes import tensorflow
from modelet.protocols.tfdeploy.routes import tfdeploy

# In the order of the API page.
_PROTOCOLS = (
    tensorflow,
    open_inference,
    deeplearning4j,
    mlflow,
    openai,
    cohere,
    tei,
    tfdeploy,  # Last, as any path may name a signature.
)


def route_table(
    settings: ProtocolSettings,
    *,
    files: Answer | None = None,
    documents: Answer | None = None,
    extra: Sequence[Route] = (),
) -> RouteTable:
    """A server gives what answers for its pages' files and documents, and any routes of its own."""
    common = WireProtocol("", [*probe_routes(files), *extra, *page_routes(files, documents)])
    return RouteTable([*(build(settings) for build in _PROTOCOLS), common])
