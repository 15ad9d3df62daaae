"""The results that `run_experiment` returns."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from combband.experiments.grid import CellNames
from combband.learners.tuning import Tuning
from combband.simulation.simulator import create_regret_frame

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Outcome:
    """All the runs of one learner, on one action set, in one environment.

    Attributes
    ----------
    names
        The names of the `actions`, the `environment` and the `learner`.
    rounds, regret, tuning
        As in the result of `simulate`.
    parameters
        The values of the swept parameters, under keys such as "learner.eta" and "actions.m".
    """

    names: CellNames
    rounds: NDArray[np.int64]
    regret: NDArray[np.float64]  # runs x checkpoints
    tuning: Tuning  # its bound is on the mean regret at the horizon
    parameters: dict[str, Any] = field(default_factory=dict)

    def to_frame(self) -> pd.DataFrame:
        """Return the regret as a long table.

        Returns
        -------
        pandas.DataFrame
            One row for each run and checkpoint, with the columns of regret.csv and then one for
            each swept parameter.
        """
        frame = create_regret_frame(self.rounds, self.regret, **self.names._asdict())
        return frame.assign(**{key: [value] * len(frame) for key, value in self.parameters.items()})


class Outcomes(list[Outcome]):
    """An `Outcome` for each combination of an action set, an environment and a learner."""

    def to_frame(self) -> pd.DataFrame:
        """Return the regret of all combinations as a long table.

        Returns
        -------
        pandas.DataFrame
            The rows of each `Outcome.to_frame`. A parameter is NaN where it is not swept.
        """
        import pandas as pd

        return pd.concat([outcome.to_frame() for outcome in self], ignore_index=True)
