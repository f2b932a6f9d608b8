"""How a result shows itself in a notebook, and at Python's prompt."""


class Displayed:
    """Drawing needs the report, which in turn needs the results, so it is imported only when it is used."""

    def _repr_html_(self) -> str:
        from harness.report.notebook import as_html

        return as_html(self)

    def __repr__(self) -> str:
        from harness.report.notebook import as_text

        return as_text(self)
