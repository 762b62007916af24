"""MLflow's own scoring server and client. It runs in their environment, and prints JSON."""

import json
import socket
import sys
import threading
from pathlib import Path

import joblib
import mlflow
import numpy as np
import onnx
import pandas as pd
import requests
import uvicorn
from mlflow.exceptions import MlflowException
from mlflow.models import infer_signature
from mlflow.pyfunc import scoring_server
from mlflow.pyfunc.scoring_server.client import ScoringServerClient


def answers(files, folder, example, given):
    """Saves each model as an MLflow folder, serves it, and sends it its requests."""
    ports = {}
    for name, file in files.items():
        path = Path(folder, name, "1")
        if file.endswith(".onnx"):
            mlflow.onnx.save_model(
                onnx.load(file), path, pip_requirements=[], save_as_external_data=False
            )
        else:
            is_named = hasattr(model := joblib.load(file), "feature_names_in_")
            signature = infer_signature(pd.DataFrame(**example)) if is_named else None
            mlflow.sklearn.save_model(
                model, path, signature=signature, pip_requirements=[], serialization_format="pickle"
            )
        ports[name] = _serve(path)
    replies = {
        key: requests.post(
            f"http://127.0.0.1:{ports[model]}/invocations", body, headers={"Content-Type": kind}
        )
        for key, (model, kind, body) in given.items()
    }
    return {key: [reply.status_code, reply.text] for key, reply in replies.items()}


def _serve(path):
    app = scoring_server.init(mlflow.pyfunc.load_model(str(path)))
    listener = socket.create_server(("127.0.0.1", 0))
    server = uvicorn.Server(uvicorn.Config(app, log_level="error"))
    threading.Thread(target=server.run, args=([listener],), daemon=True).start()
    return listener.getsockname()[1]


def client(port, example):
    """What MLflow's client gets from the server at that port, whose first model takes `example`."""
    frame, own = pd.DataFrame(**example), ScoringServerClient("127.0.0.1", port)
    own.wait_server_ready()
    columns = {name: np.asarray(frame[name]) for name in frame}
    results = [own.invoke(each) for each in (frame, columns, frame.to_dict("records"))]
    refusal = requests.post(f"{own.url_prefix}/invocations", json={"inputs": {"island": ["a"]}})
    try:
        mlflow.utils.rest_utils.verify_rest_response(refusal, "/invocations")
    except MlflowException as error:
        return [each.get_predictions("ndarray").tolist() for each in results], error.error_code


if __name__ == "__main__":
    function, *arguments = json.load(sys.stdin)
    print(json.dumps(globals()[function](*arguments)))
