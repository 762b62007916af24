"""kubectl and helm, aimed at one cluster whatever the user's own context is."""

import os
from pathlib import Path

from tests.support.commands import run
from tests.support.tools import tool


class Cluster:
    def __init__(self, kubeconfig: Path, *, launcher=()):
        """`launcher` is a command prefix that goes where the API server can be reached."""
        self.kubeconfig = kubeconfig
        self.launcher = tuple(launcher)

    def run(self, *command, env=None, **options):
        """Run any program against this cluster, and return its CompletedProcess."""
        env = {**os.environ, **(env or {}), "KUBECONFIG": str(self.kubeconfig)}
        return run(*self.launcher, *command, env=env, **options)

    def kubectl(self, *args, stdin=None, check=True):
        # Each throwaway server would otherwise leave a discovery cache in ~/.kube.
        env = {"KUBECACHEDIR": str(self.kubeconfig.parent / "kubectl-cache")}
        return self.run(tool("kubectl"), *args, stdin=stdin, check=check, env=env)

    def helm(self, *args, stdin=None, check=True):
        env = {"KUBECACHEDIR": str(self.kubeconfig.parent / "kubectl-cache")}
        return self.run(tool("helm"), *args, stdin=stdin, check=check, env=env)
