"""The cubic smoothing spline as a filter, and the trend that is built on it."""
