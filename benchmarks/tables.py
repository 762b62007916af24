"""The table models, with a request to each and its library's own answer."""

import json
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.wire import INFER, JSON_HEADERS, HttpCall
from benchmarks.workloads import XGBOOST, Workload

_ROWS = 2000
_CATEGORIES = {"region": ["north", "south", "east", "west"], "plan": ["free", "team", "firm"]}


def save(workload: Workload, path: Path) -> None:
    if workload is XGBOOST:
        path.write_bytes(_trained(workload).get_booster().save_raw("json"))
    else:
        import joblib

        joblib.dump(_trained(workload), path)


def call(workload: Workload) -> HttpCall:
    """As MLServer's own codecs write it: one tensor for an array, and one a column for a frame."""
    row = _features(workload)[:1]
    request: dict[str, object]
    if workload is XGBOOST:
        request = {"inputs": [_tensor("x", row)]}
    else:
        columns = [_tensor(name, row[[name]].to_numpy()) for name in row]
        request = {"parameters": {"content_type": "pd"}, "inputs": columns}
    expected = _trained(workload).predict(row).reshape(1, 1)
    return HttpCall(INFER, JSON_HEADERS, json.dumps(request).encode(), expected)


def _tensor(name: str, values: Any) -> dict[str, object]:
    tensor = {"name": name, "shape": values.shape, "data": values.ravel().tolist()}
    if values.dtype.kind == "f":
        return tensor | {"datatype": "FP64"}
    return tensor | {"datatype": "BYTES", "parameters": {"content_type": "str"}}


def _numbers(workload: Workload) -> Any:
    return np.random.default_rng(0).random((_ROWS, *workload.row_shape))


def _features(workload: Workload) -> Any:
    import pandas as pd

    if workload is XGBOOST:
        return _numbers(workload)
    random = np.random.default_rng(1)
    categories = {name: random.choice(values, _ROWS) for name, values in _CATEGORIES.items()}
    return pd.DataFrame(_numbers(workload)).add_prefix("number").assign(**categories)


@cache
def _trained(workload: Workload) -> Any:
    from sklearn.compose import make_column_transformer
    from sklearn.ensemble import GradientBoostingRegressor
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler
    from xgboost import XGBRegressor

    features, target = _features(workload), np.sin(3 * _numbers(workload)).sum(axis=1)
    if workload is XGBOOST:
        return XGBRegressor(n_jobs=1).fit(features, target)
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), list(_CATEGORIES)),
        remainder=make_pipeline(SimpleImputer(), StandardScaler()),
    )
    return make_pipeline(columns, GradientBoostingRegressor(random_state=0)).fit(features, target)
