"""From a payment to the model's features, and from its score to a decision."""

import json
import math
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from modelet.adapters import Adapter, Context, InvalidRequest, Tensor


class Payments(Adapter):
    def __init__(self, folder: Path) -> None:
        self.rates = json.loads((folder / "rates.json").read_bytes())
        # What the page at / starts from.
        self.example_request = {"amount": 400, "currency": "GBP", "time": "2030-01-05T03:20"}

    def to_tensors(self, request: Any, context: Context) -> Sequence[Any]:
        try:
            euros = request["amount"] * self.rates[request["currency"]]
            hour = datetime.fromisoformat(request["time"]).hour
            features = [math.log(euros), float(hour < 6)]
            threshold = float(request.get("threshold", 0.5))
        except (KeyError, TypeError, ValueError) as error:
            raise InvalidRequest(
                f"Send a positive amount, a currency ({', '.join(self.rates)}), an ISO time and, "
                "if you like, a threshold."
            ) from error
        # Not on self, which all requests share.
        context.state.update(euros=euros, threshold=threshold)
        return [[features]]

    def from_tensors(self, outputs: Sequence[Tensor], context: Context) -> Any:
        (probabilities,) = outputs
        risk = probabilities[0, 1]
        return {
            "risk": risk,
            "review": risk >= context.state["threshold"],
            "euros": round(context.state["euros"], 2),
        }
