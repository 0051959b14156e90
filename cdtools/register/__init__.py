"""Registration: coarse hypotheses, a fine fit, and a check on cells that the fit did not use."""

from cdtools.register.fitting import fit
from cdtools.register.result import Registration

__all__ = ["Registration", "fit"]
