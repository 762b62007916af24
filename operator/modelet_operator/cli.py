"""The `modelet-operator` command."""

import asyncio
import gc
import secrets
import signal
import socket
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Literal

import typer

from modelet.errors import InvalidSpec, ModeletError, prefixed
from modelet.logs import start_log
from modelet.spec import read_services
from modelet.spec.files import dump_yaml
from modelet_operator.kube.kinds import Key, Manifest
from modelet_operator.manifests.defaults import PodDefaults, SpecDefaults
from modelet_operator.manifests.network_policy import PolicySettings
from modelet_operator.render import render as render_objects

_VERSION = version("modelet")

app = typer.Typer(
    help="Turns InferenceService resources into Deployments and Services.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


CpuImage = Annotated[str, typer.Option(metavar="REF", help="The runtime image.")]
CudaImage = Annotated[str, typer.Option(metavar="REF", help="The runtime image with spec.gpu.")]
TensorflowImage = Annotated[
    str, typer.Option(metavar="REF", help="The runtime image for a SavedModel.")
]
TabularImage = Annotated[
    str, typer.Option(metavar="REF", help="The runtime image for a table model.")
]
ImagePullSecrets = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="A pull secret in each service's namespace. Repeatable."),
]
ImagePullPolicy = Annotated[
    Literal["Always", "IfNotPresent", "Never"] | None,
    typer.Option(help="For the runtime's containers."),
]
GpuRuntimeClass = Annotated[
    str | None, typer.Option(metavar="NAME", help="The runtime class of pods with GPUs.")
]
Defaults = Annotated[
    str,
    typer.Option(
        "--defaults", metavar="JSON", help="The pod, resources and storage of every service."
    ),
]
NetworkPolicy = Annotated[
    str | None,
    typer.Option(
        metavar="JSON",
        help="Gives each service's pods a NetworkPolicy: {callers: PEERS, readers: PEERS, egress: "
        "RULES}, where no peers means anyone. Default: they have none.",
    ),
]


@app.command()
def run(
    cpu_image: CpuImage,
    cuda_image: CudaImage,
    tensorflow_image: TensorflowImage,
    # The last release's manifests do not give this one.
    tabular_image: TabularImage = f"localhost/modelet/runtime-tabular:{_VERSION}",
    image_pull_secret: ImagePullSecrets = None,
    image_pull_policy: ImagePullPolicy = None,
    gpu_runtime_class: GpuRuntimeClass = None,
    spec_defaults: Defaults = "{}",
    network_policy: NetworkPolicy = None,
    namespace: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A namespace to watch. Repeatable. Default: all."),
    ] = None,
    lease_namespace: Annotated[
        str, typer.Option(metavar="NAME", help="Where the Lease is. Only its holder acts.")
    ] = "modelet-system",
    lease_name: Annotated[str, typer.Option(metavar="NAME", help="Its name.")] = "modelet-operator",
    identity: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Our name in it, which no other running operator may have. Default: a random one.",
        ),
    ] = None,
    activator_selector: Annotated[
        str | None,
        typer.Option(
            metavar="LABELS",
            help="Finds the activator's pods, in the Lease's namespace. Default: there are none, "
            "so no service scales to zero.",
        ),
    ] = None,
    lease_seconds: Annotated[
        int, typer.Option(min=1, help="How long a standby waits for a silent holder.")
    ] = 15,
    watch_seconds: Annotated[
        int, typer.Option(min=1, help="How often watches reopen. /healthz waits three times that.")
    ] = 60,
    resync_seconds: Annotated[
        float, typer.Option(min=0.1, help="How often a service at rest is looked at.")
    ] = 300,
    # How often a pod's /status is read. Tests shorten it.
    status_seconds: Annotated[float, typer.Option(min=0.1, hidden=True)] = 10,
    # For the chart's pre-delete hook: how long to wait for the services that it wakes.
    uninstall_seconds: Annotated[float | None, typer.Option(min=0.1, hidden=True)] = None,
    health_host: Annotated[
        str, typer.Option(help="The address of /healthz, /readyz and /metrics. Empty for all.")
    ] = "127.0.0.1",
    health_port: Annotated[int, typer.Option(min=1, max=65535, help="Its port.")] = 8080,
) -> None:
    """Run the operator, in a pod or against the cluster that KUBECONFIG names."""
    # Until kopf takes over. As a container's first process, we would otherwise ignore it.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    # The Kubernetes clients take seconds to import, and `render` needs neither.
    from modelet_operator.run import Options, run_operator

    start_log("modelet_operator", default="json")
    defaults = PodDefaults(
        cpu_image=cpu_image,
        cuda_image=cuda_image,
        tensorflow_image=tensorflow_image,
        tabular_image=tabular_image,
        image_pull_secrets=tuple(image_pull_secret or ()),
        image_pull_policy=image_pull_policy,
        gpu_runtime_class=gpu_runtime_class,
        spec=SpecDefaults.from_json(spec_defaults),
        network_policy=PolicySettings.from_json(network_policy) if network_policy else None,
    )
    options = Options(
        namespaces=tuple(namespace or ()),
        lease=Key(lease_namespace, lease_name),
        identity=identity or f"{socket.gethostname()}-{secrets.token_hex(4)}",
        activator_selector=activator_selector,
        lease_seconds=lease_seconds,
        watch_seconds=watch_seconds,
        resync_seconds=resync_seconds,
        status_seconds=status_seconds,
        uninstall_seconds=uninstall_seconds,
        health_host=health_host,
        health_port=health_port,
    )
    asyncio.run(run_operator(defaults, options))
    gc.freeze()  # Or nine tenths of the time to exit would go to looking for garbage.


@app.command()
def render(
    file: Annotated[Path, typer.Argument(help="A YAML file that holds InferenceServices.")],
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", help="Default: the resource's, or 'default'.")
    ] = None,
    cpu_image: CpuImage = f"localhost/modelet/runtime:{_VERSION}",
    cuda_image: CudaImage = f"localhost/modelet/runtime-cuda:{_VERSION}",
    tensorflow_image: TensorflowImage = f"localhost/modelet/runtime-tensorflow:{_VERSION}",
    tabular_image: TabularImage = f"localhost/modelet/runtime-tabular:{_VERSION}",
    image_pull_secret: ImagePullSecrets = None,
    image_pull_policy: ImagePullPolicy = None,
    gpu_runtime_class: GpuRuntimeClass = None,
    spec_defaults: Defaults = "{}",
    network_policy: NetworkPolicy = None,
) -> None:
    """Print the objects that the operator would apply. Needs no cluster."""
    defaults = PodDefaults(
        cpu_image=cpu_image,
        cuda_image=cuda_image,
        tensorflow_image=tensorflow_image,
        tabular_image=tabular_image,
        image_pull_secrets=tuple(image_pull_secret or ()),
        image_pull_policy=image_pull_policy,
        gpu_runtime_class=gpu_runtime_class,
        spec=SpecDefaults.from_json(spec_defaults),
        network_policy=PolicySettings.from_json(network_policy) if network_policy else None,
    )
    objects: list[Manifest] = []
    for service in read_services(file):
        name, own_namespace = service.metadata.name, service.metadata.namespace
        if namespace and own_namespace not in (None, namespace):
            raise InvalidSpec(f"{file} puts {name} in namespace {own_namespace}, not {namespace}.")
        with prefixed(f"{name} in {file} cannot run in a cluster:\n", InvalidSpec):
            objects += render_objects(service, namespace or own_namespace or "default", defaults)
    sys.stdout.write(dump_yaml(objects))


def main() -> None:
    try:
        app()
    except ModeletError as error:
        sys.exit(f"Error: {error}")
