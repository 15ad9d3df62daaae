"""A pickled or copied agent continues as the original does."""

import copy
import pickle
import subprocess
import sys

import networkx as nx
import numpy as np
import pytest

import combband as cb
from combband.experiments.published import grid_paths

GAMES = {
    "OSMD on m-sets": lambda: (cb.OSMD(), cb.MSets(20, 5)),
    "OSMD on paths": lambda: (cb.OSMD(), grid_paths(2)),
    "OSMD on matchings": lambda: (cb.OSMD(), cb.Matchings(2, 3)),
    "OSMD on trees": lambda: (cb.OSMD(), cb.SpanningTrees(nx.complete_graph(4))),
    "OSMD on a program": lambda: (cb.OSMD(), cb.Constrained(4, lambda a: [a[0] + 2 * a[1] <= 2])),
    "FTRL": lambda: (cb.FTRL(), cb.MSets(5, 2)),
    "FTPL": lambda: (cb.FTPL(), cb.MSets(5, 2)),
    "Exp3": lambda: (cb.Exp3(), cb.MSets(5, 2)),
    "Exp3 without enumeration": lambda: (cb.Exp3(limit=1), cb.MSets(5, 2)),
    "Thompson": lambda: (cb.Thompson(), cb.MSets(5, 2)),
    "one action": lambda: (cb.CombUCB(), cb.MSets(2, 2)),
}


def start_agent(name):
    """Return an agent that awaits feedback, the feedback, and the losses of later rounds."""
    learner, actions = GAMES[name]()
    losses = np.random.default_rng(0).random((40, actions.d))
    agent = learner.start(actions, 40, seed=3)  # too short for a program to be enumerated
    agent.play(losses[:20])
    action = agent.select()
    return agent, action @ losses[20] if agent.bandit else action * losses[20], losses[21:]


def finish_run(agent, feedback, losses):
    agent.update(feedback)
    played = agent.play(losses).tolist()
    return played, agent.rounds, {key: value.tolist() for key, value in agent.get_state().items()}


@pytest.mark.parametrize("name", GAMES)
def test_copies_are_independent_and_continue_identically(name):
    agent, *arguments = start_agent(name)
    copies = copy.copy(agent), copy.deepcopy(agent), pickle.loads(pickle.dumps(agent))
    expected = finish_run(agent, *arguments)
    assert [finish_run(other, *arguments) for other in copies] == 3 * [expected]


def test_agents_resume_in_another_process():
    states = [start_agent(name) for name in ("FTRL", "OSMD on paths", "OSMD on a program")]
    code = """
import pickle, sys
results = []
for agent, feedback, losses in pickle.load(sys.stdin.buffer):
    agent.update(feedback)
    results.append(agent.play(losses).tolist())
pickle.dump(results, sys.stdout.buffer)
"""
    output = subprocess.check_output([sys.executable, "-c", code], input=pickle.dumps(states))
    assert pickle.loads(output) == [finish_run(*state)[0] for state in states]
