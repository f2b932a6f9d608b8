"""What to measure: the options, the parts that own them, and the Spec that holds their values."""

from harness.spec.options import Part, Role, flag, option, setting
from harness.spec.spec import Spec

__all__ = ["Part", "Role", "Spec", "flag", "option", "setting"]
