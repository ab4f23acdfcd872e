"""xarray's datasets as arrays on the server. Only this package imports xarray.

A dataset NAME is an array NAME/VARIABLE for each variable, and an empty array NAME whose attributes
list them (`manifest`). Every commit of a dataset changes that one too. `coding` turns values into
cells and back, `put` writes, and `backend` opens, with a `duck` array in each variable of numbers.
"""
