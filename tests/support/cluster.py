"""kubectl and helm, aimed at one cluster whatever the user's own context is."""

import os
import shutil
import weakref
from pathlib import Path
from tempfile import mkdtemp

from tests.support.commands import run
from tests.support.tools import tool
from tests.support.waiting import eventually


class Cluster:
    def __init__(self, kubeconfig: Path, *, launcher=()):
        """`launcher` is a command prefix that goes where the API server can be reached."""
        self.kubeconfig = kubeconfig
        self.launcher = tuple(launcher)
        # Each throwaway server would otherwise leave a discovery cache in ~/.kube.
        self._cache = mkdtemp(prefix="kubectl-")
        weakref.finalize(self, shutil.rmtree, self._cache, ignore_errors=True)

    @property
    def environment(self) -> dict[str, str]:
        return {**os.environ, "KUBECONFIG": str(self.kubeconfig), "KUBECACHEDIR": self._cache}

    def run(self, *command, env=None, **options):
        """Run any program against this cluster, and return its CompletedProcess."""
        env = {**self.environment, **(env or {})}
        return run(*self.launcher, *command, env=env, **options)

    def kubectl(self, *args, stdin=None, check=True):
        return self.run(tool("kubectl"), *args, stdin=stdin, check=check)

    def helm(self, *args, stdin=None, check=True):
        return self.run(tool("helm"), *args, stdin=stdin, check=check)

    def create_restricted_namespace(self, name: str):
        """One that admits only pods of the strictest Pod Security level, and is ready for them."""
        self.kubectl("create", "namespace", name)
        self.kubectl("label", "namespace", name, "pod-security.kubernetes.io/enforce=restricted")
        eventually(lambda: self.kubectl("get", "serviceaccount/default", "--namespace", name))
