"""Tests, times and tunes the CUDA back end on a bare GPU host (docs/internals/gpu-kit.md)."""
