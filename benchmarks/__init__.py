"""Scripts that measure accuracy, speed and memory."""
