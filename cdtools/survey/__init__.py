"""Reading and writing surveys: layers, grids, blocks, atomic outputs and their lineage."""
