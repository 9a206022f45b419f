"""Using a trained run: on a split of a store, or on a scan of your own."""
