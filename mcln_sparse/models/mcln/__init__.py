"""MCLN (Qian et al., ECCV 2024): a box and a mask from a point cloud and a sentence."""
