"""Imports the code in a model's folder, apart from that of every other model and version."""

import importlib
import itertools
import re
import sys
import traceback
import weakref
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path

from modelet.adapters.folder import ModelFolder
from modelet.errors import InvalidSignature, listed

_numbers = itertools.count(1)
_TRACEBACK = "Traceback (most recent call last)"
# Libraries quote the URL that they failed on, and urllib3 only its path and query.
_CREDENTIALS = re.compile(r"(?<=://)[^\s/]*@|(?<=\S)\?[^\s'\"=]+=[^\s'\"]*")


class UserCode:
    """The folder is a package with a name of its own, for as long as this object lives."""

    def __init__(self, folder: ModelFolder) -> None:
        self._package = f"modelet_adapter_{next(_numbers)}"
        spec = ModuleSpec(self._package, None, is_package=True)
        spec.submodule_search_locations = [str(place.absolute()) for place in folder.places]
        self._places = spec.submodule_search_locations
        # A __pycache__ would change the folder's digest, and look like a new version.
        sys.dont_write_bytecode = True
        importlib.invalidate_caches()
        sys.modules[self._package] = module_from_spec(spec)
        weakref.finalize(self, _forget, self._package)

    def find(self, entrypoint: str) -> object:
        module_name, _, name = entrypoint.partition(":")
        try:
            module = importlib.import_module(f"{self._package}.{module_name}")
        except ModuleNotFoundError as error:
            raise InvalidSignature(self._explain_missing(error.name or "", entrypoint)) from error
        except (Exception, SystemExit) as error:
            raise InvalidSignature(
                f"importing {module_name} failed with {self.cause(error)}"
            ) from error
        if not hasattr(module, name):
            own = vars(module).items()
            names = [key for key, each in own if getattr(each, "__module__", "") == module.__name__]
            raise InvalidSignature(f"{module_name} has no {name!r}. It defines {listed(names)}.")
        return getattr(module, name)

    def where(self, error: BaseException) -> str:
        """The kind of error, and the last line of the user's code that it passed."""
        own = [
            f" in {Path(frame.f_code.co_filename).name}, line {line}"
            for frame, line in traceback.walk_tb(error.__traceback__)
            if frame.f_globals.get("__name__", "").startswith(f"{self._package}.")
        ]
        place = own[-1] if own else ""
        return f"{type(error).__name__}{place}"

    def cause(self, error: BaseException) -> str:
        """It reaches the model's status, which callers can read."""
        text = str(error).partition(_TRACEBACK)[0]
        return f"{self.where(error)}: {_CREDENTIALS.sub('', text).strip()}"

    def _explain_missing(self, module: str, entrypoint: str) -> str:
        if module.startswith(f"{self._package}."):
            file = module.partition(".")[2].replace(".", "/")
            return f"{entrypoint} needs {file}.py, which is not in the model's folder."
        if any(
            Path(place, each).exists()
            for place in self._places
            for each in (module, f"{module}.py")
        ):
            return (
                f"write `from . import {module}` for a module in the model's folder, so that each "
                "version has its own."
            )
        return (
            f"{entrypoint} imports {module!r}, which is not installed. In a cluster, add it to an "
            "image of your own, and name that in spec.runtime.image."
        )


def _forget(package: str) -> None:
    for name in [name for name in list(sys.modules) if name.partition(".")[0] == package]:
        del sys.modules[name]
