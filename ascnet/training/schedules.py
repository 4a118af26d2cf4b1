"""Learning rates and stopping, as functions of the history alone, so that they resume for free."""

import math
from dataclasses import dataclass

from ascnet.config.settings import TrainingSettings

History = list[dict[str, float]]  # an entry per finished epoch
WARM_UP = 0.1
PLATEAU_EPOCHS, PLATEAU_FACTOR = 2, 0.5
FEWEST_INNER_STEPS = 100  # a network that has hardly learned would mislead the calibration


@dataclass(frozen=True)
class Schedule:
    settings: TrainingSettings
    replayed: tuple[float, ...] = ()  # each epoch's rate, found earlier with validation clips

    @property
    def epochs(self) -> int:
        return len(self.replayed) or self.settings.epochs

    @property
    def follows_validation(self) -> bool:
        return self.settings.schedule != "cosine" and not self.replayed

    def rate(self, history: History, progress: float) -> float:
        """`progress` runs from 0 to 1 over all epochs."""
        first = self.settings.learning_rate
        if self.replayed:
            return self.replayed[len(history)]
        if self.settings.schedule == "cosine":
            decay = max(progress - WARM_UP, 0) / (1 - WARM_UP)
            return first * min(progress / WARM_UP, (1 + math.cos(math.pi * decay)) / 2)
        if self.settings.schedule == "constant" or not history:
            return first
        stalled = len(history) - self.best_epoch(history)
        lower = stalled and stalled % PLATEAU_EPOCHS == 0
        return history[-1]["learning_rate"] * (PLATEAU_FACTOR if lower else 1)

    def best_epoch(self, history: History) -> int:
        """The epoch whose weights are kept, counted from 1."""
        if not self.follows_validation or "validation_loss" not in history[0]:
            return len(history)
        losses = [epoch["validation_loss"] for epoch in history]
        return losses.index(min(losses)) + 1

    def is_done(self, history: History) -> bool:
        if not history:
            return False
        stalled = len(history) - self.best_epoch(history)
        return len(history) >= self.epochs or 0 < self.settings.patience <= stalled

    def shortened(self, steps_per_epoch: int) -> Schedule:
        """For an inner fold's network, unless it must also find the stopping point."""
        share = self.settings.inner_epoch_share
        if not share or self.follows_validation:
            return self
        enough = math.ceil(max(share * self.epochs, FEWEST_INNER_STEPS / steps_per_epoch))
        return Schedule(self.settings.model_copy(update={"epochs": min(enough, self.epochs)}))

    def replaying(self, history: History) -> Schedule:
        """For training again without validation clips: the same rates, up to the best epoch."""
        if not self.follows_validation:
            return self
        kept = history[: self.best_epoch(history)]
        return Schedule(self.settings, tuple(epoch["learning_rate"] for epoch in kept))
