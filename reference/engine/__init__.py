"""Steps slices of rows into preallocated buffers, in this process or in workers.

Every worker imports this package, so it imports nothing itself.
"""
