"""The stages of the main job. Each is a function of arrays, and a function that runs it over files."""
