"""The cluster, through the user's own kubectl, which knows their logins and proxies."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from tempfile import TemporaryFile
from typing import IO, Any

from modelet.errors import ModeletError
from modelet.logs import printable_lines
from modelet.spec.group import API_VERSION, GROUP, PLURAL, SHORT_NAME

Manifest = dict[str, Any]

# In full, as `inferenceservice` is KServe's where both are installed.
SERVICES = f"{PLURAL}.{GROUP}"


class DeployFailed(ModeletError):
    def __init__(self, message: str) -> None:
        super().__init__(printable_lines(message))


class NoCluster(DeployFailed):
    """There is none that could have a service, as against one that does not answer."""


class KubectlFailed(DeployFailed):
    def __init__(self, verb: str, complaint: str) -> None:
        super().__init__(f"kubectl {verb} failed: {complaint.strip()}")
        self.last_words = complaint.strip().rpartition("\n")[2]


@dataclass(frozen=True)
class Kubectl:
    context: str | None
    namespace: str | None

    @property
    def command(self) -> list[str]:
        flags = {"--context": self.context, "--namespace": self.namespace}
        return ["kubectl", *(f"{flag}={value}" for flag, value in flags.items() if value)]

    def require_modelet(self) -> None:
        if not shutil.which("kubectl"):
            raise NoCluster(
                "kubectl is not on the PATH, and this command works through it. Install it, "
                "or use `modelet serve`, which needs no cluster."
            )
        # With no context, kubectl would try port 8080 of this machine, unless that is a pod.
        if "KUBERNETES_SERVICE_HOST" not in os.environ:
            try:
                self.run("config", "view", "--minify")
            except KubectlFailed as error:
                raise (DeployFailed if self.context else NoCluster)(
                    f"kubectl has no cluster to use ({error.last_words}). Pick one from `kubectl "
                    "config get-contexts` with --context, or make one with `kind create cluster`."
                ) from error
        try:
            self.run("get", f"--raw=/apis/{API_VERSION}")
        except KubectlFailed as error:
            if "(NotFound)" in error.last_words:
                raise NoCluster(
                    f"Modelet is not installed on this cluster, which has no {API_VERSION}. Run "
                    "`make install` in a checkout of Modelet, or pick a cluster with --context."
                ) from error
            raise DeployFailed(
                f"kubectl cannot use the cluster: {error.last_words}\n"
                "`kubectl cluster-info` must work. Start the cluster or log in, or pick another "
                "with --context."
            ) from error

    def run(self, *arguments: str, stdin: str = "") -> str:
        result = subprocess.run(
            [*self.command, *arguments],
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            check=False,
        )
        if result.returncode:
            raise KubectlFailed(arguments[0], result.stderr)
        return result.stdout

    def service(self, name: str, *flags: str) -> Manifest:
        """One that has to exist."""
        self.require_modelet()
        # After the dashes, kubectl cannot take a name for a flag.
        found = self.run("get", "--ignore-not-found", "--output=json", *flags, "--", SERVICES, name)
        if not found:
            raise DeployFailed(
                f"There is no InferenceService {name!r} in this namespace. `kubectl get "
                f"{SHORT_NAME} --all-namespaces` lists them, and --namespace picks another."
            )
        return dict(json.loads(found))

    def get(self, kind: str, name: str) -> Manifest:
        """Empty if there is none."""
        found: Manifest = json.loads(self._ask(kind, name, "--ignore-not-found") or "{}")
        return found

    def find(self, kinds: str, *selectors: str) -> list[Manifest]:
        return list(json.loads(self._ask(kinds, *selectors))["items"])

    def send(self, verb: str, manifest: Manifest, *flags: str) -> Manifest:
        """Apply or create an object, and get it as it was stored."""
        flags = ("--filename=-", "--output=json", *flags)
        stored: Manifest = json.loads(self.run(verb, *flags, stdin=json.dumps(manifest)))
        return stored

    def delete(self, *what: str, wait_seconds: int = 0) -> None:
        waiting = f"--timeout={wait_seconds}s" if wait_seconds else "--wait=false"
        self.run("delete", *what, "--ignore-not-found", waiting)

    def feed(self, *arguments: str, write: Callable[[IO[bytes]], None]) -> None:
        """Run a command whose input is too large to hold."""
        with TemporaryFile("w+", errors="replace") as output:
            command = [*self.command, *arguments]
            process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output, stderr=output)
            assert process.stdin
            try:
                write(process.stdin)
            except BrokenPipeError as error:
                # Its output says why it ended, unless that was Ctrl-C, which reaches us both.
                if isinstance(error.__context__, KeyboardInterrupt):
                    raise error.__context__ from None
            except BaseException:
                process.kill()
                raise
            finally:
                process.communicate()
            if process.returncode:
                output.seek(0)
                raise KubectlFailed(arguments[0], output.read())

    def _ask(self, *arguments: str) -> str:
        return self.run("get", *arguments, "--output=json")


def say(message: str) -> None:
    """Progress goes beside the result, which a script may capture."""
    print(printable_lines(message), file=sys.stderr, flush=True)
