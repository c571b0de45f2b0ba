"""The paper's analysis (Appendix B) as measurements on your own network. Each can fail.

No function builds a Jacobian: they use Jacobian-vector products, and one gradient for each row.
Their results print as a verdict, and have a `plot`.
"""

from cupid_jax.theory.propositions import largest_deviation, proposition_1, proposition_2
from cupid_jax.theory.theorem import decompose, remainder

__all__ = ["decompose", "largest_deviation", "proposition_1", "proposition_2", "remainder"]
