"""One pass over one service: `read`, `validate`, plan, `apply`, `report`. See `reconciler`.

This package does the I/O. The decisions are made by pure functions in the packages below it.
"""
