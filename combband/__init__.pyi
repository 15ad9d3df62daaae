# The public names. Type checkers read this file, and so does __init__.py, to load them lazily.

from combband.auditing.api import audit as audit
from combband.auditing.step_monitor import AuditError as AuditError
from combband.exceptions import ProjectionError as ProjectionError
from combband.experiments.runner import run_experiment as run_experiment
from combband.io.graphs import read_graph as read_graph
from combband.learners.combucb import CombUCB as CombUCB
from combband.learners.exp3 import Exp3 as Exp3
from combband.learners.ftpl import FTPL as FTPL
from combband.learners.ftrl import FTRL as FTRL
from combband.learners.osmd import OSMD as OSMD
from combband.learners.thompson import Thompson as Thompson
from combband.potentials import Potential as Potential
from combband.potentials import hybrid as hybrid
from combband.projection.api import project as project
from combband.projection.result import Projection as Projection
from combband.prover.checker.api import check as check
from combband.prover.checker.best_constant.api import find_best_constant as find_best_constant
from combband.prover.kernel.replay import replay as replay
from combband.sets.base import ActionSet as ActionSet
from combband.sets.constrained import Constrained as Constrained
from combband.sets.explicit import Explicit as Explicit
from combband.sets.matchings import Matchings as Matchings
from combband.sets.msets import AtMost as AtMost
from combband.sets.msets import MSets as MSets
from combband.sets.oracle import Oracle as Oracle
from combband.sets.paths import Paths as Paths
from combband.sets.product import Product as Product
from combband.sets.spanning_trees import SpanningTrees as SpanningTrees
from combband.simulation.adaptive import Adaptive as Adaptive
from combband.simulation.environments import Bernoulli as Bernoulli
from combband.simulation.environments import Environment as Environment
from combband.simulation.environments import Function as Function
from combband.simulation.environments import Hard as Hard
from combband.simulation.environments import Phased as Phased
from combband.simulation.environments import Table as Table
from combband.simulation.simulator import simulate as simulate

__version__: str
from combband.experiments.plots import plot_regret as plot_regret
from combband.io.csv_writer import write_table as write_table
from combband.io.points import read_point as read_point
from combband.io.tables import read_table as read_table
from combband.sets.explicit_reader import read_actions as read_actions
