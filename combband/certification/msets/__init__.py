"""Error bounds for projections onto m-sets."""
