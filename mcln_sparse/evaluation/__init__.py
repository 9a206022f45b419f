"""The one evaluator, its protocols and its reports."""
