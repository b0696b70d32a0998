"""Documents → ids, and the record of which text a model has seen."""
