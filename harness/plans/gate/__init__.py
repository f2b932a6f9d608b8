"""The gate: ask a new model beside its base, only until it is known whether it is worse."""
