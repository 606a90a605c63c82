"""The work of each operator: FLOPs, bytes and rocMLIR problem configs."""
