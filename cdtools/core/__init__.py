"""Networks, losses, checkpoints and runtimes. Nothing here knows about files of surveys."""
