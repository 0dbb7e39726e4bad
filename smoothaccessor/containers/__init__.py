"""From labelled pandas and xarray objects to a panel of plain arrays, and back."""
