"""The result of an inference call that has been submitted."""

from collections.abc import Callable

import numpy as np


class Pending:
    """Outputs that may still be on their way."""

    def __init__(self, finish: Callable[[], np.ndarray]) -> None:
        self._finish = finish
        self._outputs: np.ndarray | None = None

    def result(self) -> np.ndarray:
        """Wait for the outputs, shaped as those of `evaluate`. They are the caller's to keep."""
        if self._outputs is None:
            self._outputs = self._finish()
        return self._outputs
