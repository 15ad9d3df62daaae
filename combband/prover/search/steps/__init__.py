"""The backtracking steps of the proof search. `strategy` defines their order."""
