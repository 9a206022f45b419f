"""From files to batches: readers, the store, generated rooms and augmentation."""
