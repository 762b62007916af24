"""The API server's opinion of resources, with nothing stored."""

from modelet.spec.files import dump_yaml


def try_out(cluster, *documents):
    """In one call, so each gets a name of its own."""
    named = [each | {"metadata": {"name": f"s{index}"}} for index, each in enumerate(documents)]
    flags = ("--dry-run=server", "-f-", "-oname")
    return cluster.kubectl("create", *flags, stdin=dump_yaml(named), check=False)
