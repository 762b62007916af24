"""Chooses which requests go to the canary."""

import random


class TrafficSplit:
    """Exactly `percent` of each hundred, in an order that no periodic caller can fall in with."""

    def __init__(self, percent: int) -> None:
        self.percent = percent
        self._cards: list[bool] = []

    def draw(self) -> bool:
        if not self._cards:
            self._cards = [index < self.percent for index in range(100)]
            random.shuffle(self._cards)
        return self._cards.pop()
