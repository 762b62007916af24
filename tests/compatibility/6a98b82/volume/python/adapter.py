import numpy as np

from modelet.adapters import Adapter


class Next(Adapter):
    def to_tensors(self, request, context):
        return [np.float32([request["number"]])]

    def from_tensors(self, outputs, context):
        return {"next": outputs[0][0]}
