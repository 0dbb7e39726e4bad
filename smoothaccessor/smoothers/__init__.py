"""The numerical back ends. They know NumPy arrays, and nothing of pandas, xarray or dask."""
