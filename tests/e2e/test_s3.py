import json

from tests.e2e.harness.caller import EXEC_INTERVAL
from tests.e2e.harness.installation import RESTRICTED_CONTAINER
from tests.e2e.harness.iris import EXAMPLE, REQUEST, RETRAINED, predict_url
from tests.e2e.harness.namespace import POD_START_SECONDS
from tests.support.stores.fetching import write_files
from tests.support.stores.seaweed import IDENTITIES, Seaweed, seaweed_flags
from tests.support.tools import tool
from tests.support.waiting import eventually

LOGIN = Seaweed("s3").environment
UPLOAD = """import pathlib, sys
from modelet.storage.stores.buckets.upload import upload
upload(pathlib.Path(sys.argv[1]), sys.argv[2])"""


def start_s3(namespace, image, folder):
    """SeaweedFS at http://s3, copied into a pod of the runtime image. It has `folder` in /tmp."""
    flags = [*seaweed_flags("/tmp/s3", range(9000, 9008)), "-s3.ip.bind=0.0.0.0"]
    script = 'until [ -e /tmp/s3 ]; do sleep 0.1; done; exec /tmp/weed "$@"'
    container = {
        "name": "s3",
        "image": image,
        "command": ["sh", "-c", script, "weed", *flags],
        "env": [
            {"name": name, "value": value}
            for name, value in Seaweed("127.0.0.1:9000").environment.items()
        ],
        "securityContext": RESTRICTED_CONTAINER,
    }
    namespace.apply(
        "v1", "Pod", "s3", spec={"containers": [container], "terminationGracePeriodSeconds": 1}
    )
    namespace.kubectl("label", "pod/s3", "app=s3")
    namespace.kubectl("expose", "pod/s3", "--port=80", "--target-port=9000")
    namespace.kubectl("wait", "--for=condition=Ready", "pod/s3", f"--timeout={POD_START_SECONDS}s")
    write_files(folder, {"s3.json": json.dumps(IDENTITIES).encode()})
    namespace.kubectl("cp", tool("weed"), "s3:/tmp/weed")
    namespace.kubectl("cp", folder, "s3:/tmp/copied")
    namespace.kubectl("exec", "s3", "--", "mv", "/tmp/copied", "/tmp/s3")


def test_a_bucket_is_served_and_followed_with_a_secret_and_a_wrong_one_is_explained(
    namespace, installation, tmp_path
):
    def publish(version):
        command = ("python", "-c", UPLOAD, f"/tmp/s3/{version}", f"s3://models/iris/{version}")
        eventually(lambda: namespace.kubectl("exec", "s3", "--", *command), 60, interval=1)

    def spec(secret):
        model = {"uri": "s3://models/iris", "versions": {"pollSeconds": 1}}
        return {"model": model, "storage": {"secretName": secret}}

    models = {"1/model.onnx": EXAMPLE.onnx, "2/model.onnx": RETRAINED.onnx}
    start_s3(namespace, installation.image("cpu"), write_files(tmp_path, models))
    url = predict_url("iris")

    namespace.apply_service("iris", **spec("wrong"))
    assert (
        "'wrong' does not exist"
        in namespace.wait_until_stalled("iris", "SecretNotFound")["message"]
    )

    namespace.apply(
        "v1", "Secret", "wrong", stringData=LOGIN | {"AWS_SECRET_ACCESS_KEY": "hunter2"}
    )
    message = namespace.wait_until_stalled("iris", "AccessDenied")["message"]
    assert "refused access to s3://models/iris (403 SignatureDoesNotMatch)" in message
    assert "hunter2" not in namespace.describe()

    publish(1)
    namespace.apply("v1", "Secret", "right", stringData=LOGIN)
    namespace.serve("iris", **spec("right"))
    EXAMPLE.assert_gave(namespace.caller.first_reply(url, REQUEST))

    publish(2)
    eventually(
        lambda: RETRAINED.assert_gave(namespace.caller.send(url, REQUEST)) is None,
        60,
        EXEC_INTERVAL,
    )
