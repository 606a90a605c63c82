"""Taking bursts within a budget, and giving their kernels to nodes."""
