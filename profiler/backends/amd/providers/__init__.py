"""The MIGraphX and ROCm providers."""
