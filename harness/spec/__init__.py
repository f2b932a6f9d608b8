"""What to measure: the options, the parts that own them, and the Spec that holds their values."""

from harness.spec.options import Option, OptionSet, Part, Role, flag, option, setting
from harness.spec.spec import Spec, known_options, refuse_unused_options, unused_options

__all__ = ["Option", "OptionSet", "Part", "Role", "Spec", "flag", "option", "setting"]
__all__ += ["known_options", "refuse_unused_options", "unused_options"]
