"""Audio in, batches out: decoding, corpora, splits, features, cache and augmentation."""
