"""Default exports of common scikit-learn models can be merged."""

import numpy as np
import pytest
from skl2onnx import to_onnx
from skl2onnx.common.data_types import FloatTensorType
from sklearn.base import is_classifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

from tests.support.onnx_rows import merging_is_harmless, verdict

ESTIMATORS = [
    LinearRegression(),
    LogisticRegression(),
    RandomForestClassifier(5, random_state=0),
    GradientBoostingRegressor(n_estimators=5, random_state=0),
    SVC(),
    GaussianNB(),
    KNeighborsClassifier(),
    MLPClassifier(4, tol=1, random_state=0),
    make_pipeline(
        make_column_transformer(
            (OneHotEncoder(), [0]), (make_pipeline(SimpleImputer(), StandardScaler()), [1, 2])
        ),
        LogisticRegression(),
    ),
]


@pytest.mark.filterwarnings("ignore:Attribute `prob[AB]_` was deprecated")
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda each: type(each).__name__)
def test_an_exported_estimator_keeps_rows_apart(estimator, classes):
    rows = np.random.default_rng(0).normal(size=(30, 3)).astype(np.float32)
    rows[:, 0] = np.arange(30) % 4
    estimator.fit(rows, np.arange(30) % classes)
    proto = to_onnx(
        estimator,
        initial_types=[("x", FloatTensorType([None, 3]))],
        options={"zipmap": False} if is_classifier(estimator) else None,
    )

    assert verdict(proto) is None
    assert merging_is_harmless(proto, rows[:6])
