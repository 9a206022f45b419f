"""3DRefTransformer (Abdelreheem et al., WACV 2022): pick the described object among segmented objects."""
