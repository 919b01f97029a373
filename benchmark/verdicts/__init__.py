"""Whether a person is gone from a model. `examined.py` has the tests, and `verdict.py` decides from them."""
