from tests.e2e.harness.iris import EXAMPLE, REQUEST, RETRAINED, predict_url


def test_a_model_on_a_claim_is_served(namespace):
    storage = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    namespace.apply("v1", "PersistentVolumeClaim", "models", spec=storage)
    namespace.start_pod("writer", volume={"persistentVolumeClaim": {"claimName": "models"}})
    write = f"open('/data/iris.onnx', 'wb').write({EXAMPLE.onnx!r})"
    namespace.kubectl("exec", "writer", "--", "python", "-c", write)
    namespace.kubectl("delete", "pod/writer")

    namespace.serve("iris", model={"uri": "pvc://models/iris.onnx", "digest": EXAMPLE.digest})

    EXAMPLE.assert_gave(namespace.caller.first_reply(predict_url("iris"), REQUEST))


def test_a_download_is_served_only_if_it_has_the_pinned_digest(namespace):
    namespace.upload("files", {"iris.onnx": EXAMPLE.onnx, "other.onnx": RETRAINED.onnx})
    web_server = ("python", "-m", "http.server", "--directory=/data", "8000")
    namespace.start_pod(
        "store", command=web_server, volume={"configMap": {"name": "files"}}, port=8000
    )
    namespace.kubectl("label", "pod/store", "app=store")
    namespace.kubectl("expose", "pod/store", "--port=80", "--target-port=8000")
    assert namespace.caller.first_reply("http://store/").status == 200

    namespace.serve("iris", model={"uri": "http://store/iris.onnx", "digest": EXAMPLE.digest})
    namespace.apply_service(
        "iris", model={"uri": "http://store/other.onnx", "digest": EXAMPLE.digest}
    )

    assert RETRAINED.digest in namespace.wait_until_stalled("iris", "DigestMismatch")["message"]
    EXAMPLE.assert_gave(namespace.caller.first_reply(predict_url("iris"), REQUEST))
