"""Building the optional packages, and checking an installation."""
