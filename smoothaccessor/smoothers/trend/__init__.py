"""The trend of a time series, with or without its seasons."""
