"""For `onnxtop run`: starting a program, and making frames of what its hook says."""
