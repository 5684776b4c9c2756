"""The methods that work after training, by name."""

from typing import Any

from equisurv.mitigation.maps import GroupShift, RankMap, Shrinkage
from equisurv.mitigation.multicalibration import Multicalibration
from equisurv.mitigation.recalibration import Recalibration
from equisurv.mitigation.thresholds import EqualOdds, EqualOpportunity, Sensitivity

# These make risks more even, and pay for that with accuracy.
EVENING: dict[str, Any] = {"rank_map": RankMap, "shrinkage": Shrinkage, "group_shift": GroupShift}
CALIBRATING: dict[str, Any] = {"recalibration": Recalibration, "multicalibration": Multicalibration}
MAPS = EVENING | CALIBRATING
THRESHOLDS: dict[str, Any] = {
    "equal_opportunity": EqualOpportunity,
    "equal_odds": EqualOdds,
    "sensitivity": Sensitivity,
}
METHODS = MAPS | THRESHOLDS
