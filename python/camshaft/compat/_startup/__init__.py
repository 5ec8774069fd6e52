"""What Python loads as a child of `python -m camshaft.compat` starts."""
