"""How long the commands take and how much memory they need, beside the tools that they replace."""
