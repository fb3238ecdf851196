"""Numerics on plain arrays: compilation, SIMD, threads, planes and colour spaces."""
