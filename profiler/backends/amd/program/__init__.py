"""The programs that MIGraphX compiles: reading one, and finding its kernels and its nodes."""
