"""A KServe predictor, which runs the model on the event loop."""

import logging

import kserve

from benchmarks.peers.session import open_session


class Model(kserve.Model):
    def __init__(self) -> None:
        super().__init__("m")
        self.session = open_session()
        self.ready = True

    async def predict(
        self,
        payload: kserve.InferRequest,
        headers: dict[str, str] | None = None,
        response_headers: dict[str, str] | None = None,
    ) -> kserve.InferResponse:
        y = self.session.run(None, {"x": payload.inputs[0].as_numpy()})[0]
        output = kserve.InferOutput("y", list(y.shape), "FP32")
        output.set_data_from_numpy(y, binary_data=payload.from_grpc)
        return kserve.InferResponse(payload.id or "1", self.name, [output])


if __name__ == "__main__":
    server = kserve.ModelServer()
    for access_log in ("uvicorn.access", "kserve.trace"):
        logging.getLogger(access_log).disabled = True
    server.start([Model()])
