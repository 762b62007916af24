"""`--cpu`, `--memory`, `--gpu` and `--replicas`."""

from modelet.cli.deploy.kubectl import Manifest
from modelet.cli.deploy.options import DeployOptions
from modelet.errors import InvalidSpec
from modelet.spec.compute import quantity


def check_sizes(options: DeployOptions) -> None:
    """Before a model is loaded in vain."""
    for name, amount in _amounts(options).items():
        try:
            quantity(amount)
        except ValueError as error:
            raise InvalidSpec(f"--{name}: {error}.") from None
        # Kubernetes reads 4 as bytes, and 512m as half a byte.
        if name == "memory" and not amount.endswith(("Mi", "Gi", "Ti", "M", "G", "T")):
            raise InvalidSpec(f"--memory {amount} needs a unit, as in 512Mi or 4Gi.")


def apply_sizes(spec: Manifest, options: DeployOptions) -> None:
    """An amount is both request and limit: any quota admits that, and no earlier limit is below."""
    for side in ("requests", "limits") if (amounts := _amounts(options)) else ():
        spec.setdefault("resources", {}).setdefault(side, {}).update(amounts)
    if options.gpu:
        spec.setdefault("gpu", {})["count"] = options.gpu
    elif options.gpu == 0:
        spec.pop("gpu", None)
    if options.replicas is not None:
        if "autoscaling" in spec:
            raise InvalidSpec(
                "--replicas has no effect, as autoscaling sets the count. Change "
                "autoscaling.minReplicas and maxReplicas, or remove autoscaling."
            )
        spec["replicas"] = options.replicas


def _amounts(options: DeployOptions) -> dict[str, str]:
    asked = {"cpu": options.cpu, "memory": options.memory}
    return {name: amount for name, amount in asked.items() if amount is not None}
