"""Runs any rule at compiled speed. docs/engine.md explains how.

trace → program → (kernels, loops) for one pattern at a time; trace → batched for BLAS.
"""
