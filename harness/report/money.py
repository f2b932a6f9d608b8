"""Sums of money in words."""


def dollars(amount: float | None) -> str:
    return "unknown" if amount is None else f"${amount:,.2f}" if abs(amount) >= 0.1 else f"${amount:.4f}"
