"""The linear assignment problem: a minimum-cost matching of rows to distinct columns."""

import numpy as np

from combband._jit.decorators import jit_cached
from combband._utils.typing import BitArray, FloatArray


@jit_cached
def solve_assignment(
    cost: FloatArray, row_count: int, action: BitArray
) -> tuple[FloatArray, FloatArray]:
    """Write to `action` a minimum-cost assignment, found by shortest augmenting paths.

    `cost` is a row-major matrix. The routine only adds and compares, so it is exact when run
    uncompiled on Python integers. It returns the duals u, v: v <= 0 and u[i] + v[j] <= cost[i, j].
    """
    k = len(cost) // row_count
    u = np.zeros(row_count, cost.dtype)
    v = np.zeros(k, cost.dtype)
    distance = np.zeros(k, cost.dtype)
    assigned_row = np.empty(k, np.int64)
    predecessor = np.empty(k, np.int64)
    columns = np.empty(k, np.int64)
    for j in range(k):
        assigned_row[j], columns[j] = -1, j
    for start in range(row_count):
        # Dijkstra's algorithm on the reduced costs; columns[:unvisited_count] are unvisited.
        i, j, unvisited_count, path_length = start, -1, k, u[start]
        while i >= 0:
            nearest = 0
            for c in range(unvisited_count):
                l = columns[c]
                total = path_length + (cost[i * k + l] - u[i] - v[l])
                if j < 0 or total < distance[l]:
                    distance[l], predecessor[l] = total, j
                min_distance = distance[columns[nearest]]
                if distance[l] < min_distance or (
                    distance[l] == min_distance and assigned_row[l] < 0
                ):
                    nearest = c
            j, unvisited_count = columns[nearest], unvisited_count - 1
            columns[nearest], columns[unvisited_count] = columns[unvisited_count], j
            i, path_length = assigned_row[j], distance[j]
        u[start] += path_length
        for l in columns[unvisited_count + 1 :]:
            u[assigned_row[l]] += path_length - distance[l]
            v[l] -= path_length - distance[l]
        while j >= 0:
            assigned_row[j] = assigned_row[predecessor[j]] if predecessor[j] >= 0 else start
            j = predecessor[j]
    for e in range(len(action)):
        action[e] = 0
    for j in range(k):
        if assigned_row[j] >= 0:
            action[assigned_row[j] * k + j] = 1
    return u, v
