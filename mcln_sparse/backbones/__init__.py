"""Point-cloud backbones behind one contract."""
