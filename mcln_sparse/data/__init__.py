"""From the store to batches: its format, augmentation, batching and generated rooms."""
