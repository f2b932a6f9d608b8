"""Ruling out the server before the model is blamed. A recheck is a control that asks an earlier prompt again."""
