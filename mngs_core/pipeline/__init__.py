"""The stages that build an index, and how each one spreads over Dask. Start at `stages`."""
