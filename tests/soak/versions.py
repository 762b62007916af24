"""Keeps adding versions to the model's folder, and pruning it. Every other one is broken."""

import itertools
import shutil

from tests.soak import lookups, model
from tests.soak.judge import require
from tests.support.waiting import eventually

_KEPT = 4
_GOOD = "good version"
_BROKEN = {
    "broken version: fails its check": lambda version: model.build(version, "Sub"),
    "broken version: half copied": lambda version: model.build(version)[: model.TABLE_SIZE],
}


class Versions:
    def __init__(self, folder, judge, tally):
        """Leaves a first version for the server to start with."""
        self._folder, self._judge, self._tally = folder, judge, tally
        self._numbers = itertools.count(1)
        tally.expect(_GOOD, *_BROKEN)
        self._publish_good()

    def swap(self, caller, stop, *, pause):
        """Until `stop`. The server must take up or refuse each version before the next comes."""
        for name in itertools.cycle(each for broken in _BROKEN for each in (broken, _GOOD)):
            if stop.wait(pause):
                return
            with self._tally.trying(name):
                if name == _GOOD:
                    self._take_up(caller)
                else:
                    self._refuse(caller, _BROKEN[name])

    def _take_up(self, caller):
        version = self._publish_good()
        self._wait(lambda: int(lookups.tensorflow_metadata(caller)) == version)
        # From now on, an answer from its predecessor is a fault.
        self._judge.version(version, at_least=self._judge.newest)

    def _refuse(self, caller, build):
        version = next(self._numbers)
        self._publish(version, build(version))
        self._wait(lambda: lookups.has_failed(caller, version))

    def _wait(self, check):
        """`eventually` takes an exception for "not yet", but here a failed request is a fault."""
        errors = []

        def settled():
            try:
                return check()
            except Exception as error:
                errors.append(error)
                return True

        eventually(settled)
        require(not errors, errors)

    def _publish_good(self):
        version = next(self._numbers)
        self._judge.good_versions.add(version)
        self._publish(version, model.build(version))
        return version

    def _publish(self, version, content):
        incoming = self._folder / "incoming"
        incoming.mkdir(parents=True)
        (incoming / "model.onnx").write_bytes(content)
        incoming.rename(self._folder / str(version))
        if version > _KEPT:
            shutil.rmtree(self._folder / str(version - _KEPT))
