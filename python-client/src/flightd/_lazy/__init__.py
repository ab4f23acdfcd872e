"""Arrays that are formulas over stored arrays, and run on the server when their cells are wanted.

`formula` has the model: a straight-line program over inputs, each a selection of a stored array, a
local one or a reduction. Indexing and transposing only change the selections (`select`, `picks`),
joining end to end fuses them (`concatenate`), and reducing makes a formula an input (`reduce`).
`request` spells a formula for the server, and `run` gets its cells. `functions` maps NumPy's functions
onto all this, and `lazy` is the class that users see.
"""
