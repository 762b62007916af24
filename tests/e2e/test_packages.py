import base64
import json
import sys

import pytest

from modelet.packages.installed import unpack_versions
from tests.support.commands import run

OTHER_VERSION = "scikit-learn==1.8.0"
ROWS = [{"age": 31.5, "plan": "basic"}, {"age": None, "plan": "unseen"}]
TRAIN = """
import json, sys
import joblib, pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

table = pd.DataFrame({"age": [20, 60, None, 35], "plan": ["basic", "pro", "pro", "basic"]})
columns = make_column_transformer(
    (SimpleImputer(), ["age"]), (OneHotEncoder(handle_unknown="ignore"), ["plan"])
)
pipeline = make_pipeline(columns, LogisticRegression()).fit(table, [0, 1, 1, 0])
joblib.dump(pipeline, "/data/model.joblib")
print(pipeline.predict_proba(pd.DataFrame(json.loads(sys.argv[1]))).tolist())
"""


@pytest.fixture
def expected(namespace, tabular_image, tmp_path):
    """The answers of http://store/model.joblib. http://store/simple has what trained it."""
    web_server = ("python", "-m", "http.server", "--directory=/data", "8000")
    namespace.start_pod("store", command=web_server, port=8000, variant="tabular")
    namespace.kubectl("label", "pod/store", "app=store")
    namespace.kubectl("expose", "pod/store", "--port=80", "--target-port=8000")

    def in_pod(*command, **options):
        return namespace.kubectl("exec", "--stdin", "store", "--", *command, **options).stdout

    # Nothing else here would show that the image lacks the system's OpenMP.
    about = "import ctypes, platform as p; ctypes.CDLL('libgomp.so.1'); "
    about += "print(p.python_version(), p.machine())"
    python, machine = in_pod("python", "-c", about, stdin="").split()
    run(
        *(sys.executable, "-m", "pip", "download", "--no-deps", "--dest", tmp_path, OTHER_VERSION),
        *(f"--python-version={python}", f"--platform=manylinux_2_28_{machine}"),
        timeout=300,
    )
    (wheel,) = tmp_path.glob("*.whl")
    folder = "/data/simple/scikit-learn"
    unpack = f"mkdir -p {folder} && cd {folder} && base64 --decode >{wheel.name}"
    unpack += f" && python -m zipfile --extract {wheel.name} /data/other"
    in_pod("sh", "-c", unpack, stdin=base64.b64encode(wheel.read_bytes()).decode())
    train = ("env", "PYTHONPATH=/data/other", "python", "-", json.dumps(ROWS))
    return json.loads(in_pod(*train, stdin=TRAIN))


@pytest.mark.long
def test_a_pipeline_of_another_scikit_learn_is_served_only_with_that_package(namespace, expected):
    model = {"uri": "http://store/model.joblib", "format": "ScikitLearn", "allowPickle": True}
    pod = {"env": [{"name": "UV_DEFAULT_INDEX", "value": "http://store/simple"}]}

    namespace.apply_service("churn", model=model, pod=pod)
    assert OTHER_VERSION in namespace.wait_until_stalled("churn", "ModelLoadFailed")["message"]

    revision = namespace.serve("churn", model=model, pod=pod, runtime={"packages": [OTHER_VERSION]})

    request = {"signature_name": "predict_proba", "instances": ROWS}
    reply = namespace.caller.first_reply("http://churn/v1/models/churn:predict", request)
    assert reply.json() == {"predictions": expected}
    selector = f"--selector=serving.modelet.dev/revision={revision}"
    (config_map,) = namespace.get("configmaps", selector)["items"]
    record = json.loads(config_map["data"]["revision.json"])
    assert unpack_versions(record["pin"]["packages"]) == [OTHER_VERSION]
    assert record["contract"]
