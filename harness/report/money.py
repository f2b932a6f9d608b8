"""Sums of money in words."""


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    return f"${amount:,.2f}" if abs(amount) >= 0.1 else f"${amount:.4f}"
