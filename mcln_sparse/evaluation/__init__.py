"""The one evaluator, the metrics that data sets choose among, and their reports."""
