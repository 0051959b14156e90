"""Data sets, simulation, augmentation and the training loop."""
