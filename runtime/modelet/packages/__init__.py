"""`spec.runtime.packages` becomes a folder that worker processes import from.

Nothing here imports or runs what it installs, as a pod does this beside the stores' credentials.
"""

from modelet.packages.install import install
from modelet.packages.installed import Packages

__all__ = ["Packages", "install"]
