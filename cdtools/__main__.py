"""`python -m cdtools`, which is also how torchrun starts it."""

from cdtools.cli import main

main()
