"""One module of workloads for each family of smoothers."""
