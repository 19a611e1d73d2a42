"""Running the float model over data, and the statistics that come of it."""

from .observations import Calibration, Observations
from .statistics import Statistics

__all__ = ["Calibration", "Observations", "Statistics"]
