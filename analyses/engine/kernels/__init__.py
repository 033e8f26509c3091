"""The engine's inner loops. numba compiles them once; afterwards only `layout` and `native` are imported."""
