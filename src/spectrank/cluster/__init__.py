"""Entries on the workers of a Dask cluster. Dask schedules, shuffles and recovers them."""
