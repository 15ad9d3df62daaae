"""The array representation of a directed acyclic graph with one source and one target."""

from typing import NamedTuple

from combband._utils.typing import IndexArray


class DagNetwork(NamedTuple):
    """The arcs of a DAG, and the sparsity pattern of the LU factors of the Newton matrix.

    Nodes are numbered in topological order, from the source 0 to the target, and every arc lies on
    a path between them. Node v has outgoing arcs arcs[bounds[2v]:bounds[2v+1]], and incoming arcs
    from there to bounds[2v+2]. Row r of the factors belongs to node order[r]. Its entries are the
    nodes neighbours[row_bounds[2r]:row_bounds[2r+1]], eliminated before it, and those from there to
    row_bounds[2r+2], eliminated after it.
    """

    tails: IndexArray
    heads: IndexArray
    bounds: IndexArray
    arcs: IndexArray
    order: IndexArray
    row_bounds: IndexArray
    neighbours: IndexArray
