import yaml

from tests.support.paths import CHART
from tests.support.tools import OLDEST_KUBERNETES


def test_the_nightly_run_has_the_oldest_release_that_the_chart_admits():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())

    assert chart["kubeVersion"] == f">={OLDEST_KUBERNETES.rpartition('.')[0]}.0-0"
