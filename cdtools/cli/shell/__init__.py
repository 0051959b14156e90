"""What the command line gives to shells and to `man`, all made from its own definitions."""
