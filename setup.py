"""Ships configs/ inside the package, which setup.cfg cannot combine with finding the other packages."""

from setuptools import find_packages, setup

setup(
    packages=[*find_packages(include=["mcln_sparse*"]), "mcln_sparse.configs", "mcln_sparse.configs.paper"],
    package_dir={"mcln_sparse": "mcln_sparse", "mcln_sparse.configs": "configs"},
)
