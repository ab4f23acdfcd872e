"""The training loader.

An epoch is a numbered series of items: a table's rows (`items`), packed sequences (`pack`) or a blend of
those (`mix`). `order` deals the items out to steps and ranks. `loader` fetches many steps' items as one
block, through `source`, and `batches` cuts the block up.
"""
