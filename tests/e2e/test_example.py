from tests.e2e.harness.iris import DATA, EXAMPLE, FLOWERS
from tests.support.paths import IRIS

FEATURES = ("sepal_length", "sepal_width", "petal_length", "petal_width")


def test_the_example_applied_straight_after_a_first_install_answers_as_scikit_learn_does(
    namespace, first_install
):
    namespace.kubectl("apply", "--kustomize", IRIS)

    revision = namespace.wait_until_ready("iris")

    status = namespace.status("iris")
    assert status["url"].startswith(f"http://iris.{namespace.name}.svc")
    assert [model["digest"] for model in status["models"]] == [EXAMPLE.digest]
    caller, url = namespace.caller, status["url"]

    predicted = caller.first_reply(
        f"{url}/v1/models/iris:predict", {"instances": DATA.data.tolist()}
    )
    EXAMPLE.assert_gave(predicted, DATA.data)
    assert predicted.revision == revision

    examples = [dict(zip(FEATURES, flower, strict=True)) for flower in FLOWERS.tolist()]
    request = {"signature_name": "species", "examples": examples}
    results = caller.send(f"{url}/v1/models/iris:classify", request).json()["results"]
    scores = [[dict(result)[species] for species in DATA.target_names] for result in results]
    EXAMPLE.assert_scored(scores)

    labels, scores = caller.send(f"{url}/v1/serving", {"inputs": [FLOWERS.tolist()]}).json()[
        "outputs"
    ]
    assert labels == EXAMPLE.estimator.predict(FLOWERS).tolist()
    EXAMPLE.assert_scored(scores)
