"""`modelet deploy`."""

from typing import Annotated, Literal

from typer import Option

from modelet.cli.options import (
    AllowPickleOption,
    ContextOption,
    EntrypointOption,
    FileOption,
    MissingValueOption,
    NamespaceOption,
    NormalizerOption,
    PackageOption,
    TargetArgument,
    TimeoutOption,
)

EXAMPLES = (
    "modelet deploy model.onnx --name iris --namespace ml",
    "modelet deploy hf://sentence-transformers/all-MiniLM-L6-v2",
    "modelet deploy model.onnx --cpu 2 --memory 4Gi --replicas 3",
    "modelet deploy service.yaml --timeout 20m",
    "modelet deploy ./resnet --to s3://models/resnet --secret s3-credentials",
)


def deploy(
    target: TargetArgument,
    name: Annotated[
        str | None, Option(help="The resource's name.", show_default="the file's, or the model's")
    ] = None,
    file: FileOption = None,
    entrypoint: EntrypointOption = None,
    allow_pickle: AllowPickleOption = False,
    missing_value: MissingValueOption = None,
    normalizer: NormalizerOption = None,
    package: PackageOption = None,
    cpu: Annotated[
        str | None,
        Option(metavar="CORES", help="Each replica's CPU request and limit, such as 2 or 500m."),
    ] = None,
    memory: Annotated[
        str | None,
        Option(metavar="SIZE", help="Each replica's memory request and limit, such as 4Gi."),
    ] = None,
    gpu: Annotated[
        int | None, Option(min=0, metavar="COUNT", help="GPUs for each replica. 0 removes them.")
    ] = None,
    replicas: Annotated[
        int | None, Option(min=0, metavar="COUNT", help="How many pods serve.")
    ] = None,
    namespace: NamespaceOption = None,
    context: ContextOption = None,
    to: Annotated[
        str | None,
        Option(metavar="URI", help="Upload a local model under this folder of a bucket."),
    ] = None,
    secret: Annotated[
        str | None, Option(help="The Secret that pods log in to the model's store with.")
    ] = None,
    storage_class: Annotated[
        str | None, Option(help="Of the claim for a large model.", show_default="the cluster's")
    ] = None,
    access_mode: Annotated[
        Literal["ReadWriteOnce", "ReadWriteMany"] | None,
        Option(
            help="Of that claim. ReadWriteOnce keeps all replicas on one node.",
            show_default="ReadWriteOnce",
        ),
    ] = None,
    keep_adapter: Annotated[
        bool | None,
        Option(
            "--keep-adapter/--replace-adapter",
            help="Keep an existing service's adapter, or take the one that a bare model suggests.",
            show_default="kept, if the new model bears it out",
        ),
    ] = None,
    timeout: TimeoutOption = "10m",  # type: ignore[assignment]  # Typer passes it through the parser.
    load: Annotated[
        bool, Option(help="Load the model here first, to check it and to work out an adapter.")
    ] = True,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Print the resource, and change nothing.")
    ] = False,
) -> None:
    """Put a model on a cluster, through kubectl.

    Uploads a local model to a ConfigMap, a volume claim or a bucket, applies the service, waits
    until it is ready, and prints a request to try. Of a service that exists, a bare model
    replaces only the model.
    """
    from modelet.cli.deploy.options import DeployOptions
    from modelet.cli.deploy.steps import run

    options = DeployOptions(
        name=name,
        file=file,
        entrypoint=entrypoint,
        allow_pickle=allow_pickle,
        missing_value=missing_value,
        normalizer=normalizer,
        packages=tuple(package or ()),
        cpu=cpu,
        memory=memory,
        gpu=gpu,
        replicas=replicas,
        namespace=namespace,
        context=context,
        to=to,
        secret=secret,
        storage_class=storage_class,
        access_mode=access_mode,
        keep_adapter=keep_adapter,
        timeout=timeout,
        load=load,
    )
    run(target, options, dry_run=dry_run)
