"""The models, behind the contract in `base`."""
