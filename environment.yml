# conda env create -f environment.yml
# On a login node with no NVIDIA driver, put CONDA_OVERRIDE_CUDA=12.9 in front.
name: mcln
channels:
  - conda-forge
dependencies:
  - python=3.13
  - cuda-version=12.9
  - pytorch=2.10.*=cuda129*
  - triton=3.6
  - filelock
  - h5py
  - huggingface_hub
  - laspy>=2.5
  - lazrs-python
  - matplotlib-base
  - numba>=0.62.1
  - numpy>=2.0
  - pillow
  - pydantic>=2.10
  - safetensors
  - scipy
  - spacy>=3.8
  - spacy-model-en_core_web_sm
  - tensorboard
  - tokenizers
  - tqdm
  - transformers>=5
  - trimesh>=4.6
  - tyro>=0.9
  # Tests
  - hypothesis
  - pytest
  # What tools/extras.py compiles MinkowskiEngine and torch-scatter with
  - cuda-nvcc
  - cuda-cudart-dev
  - libcublas-dev
  - libcurand-dev
  - libcusolver-dev
  - libcusparse-dev
  - gxx_linux-64=13
  - ninja
  - openblas=*=openmp*
  - setuptools
  - pip
  - pip:
      - pypcd4>=1.4
      - playwright  # for the tests of the page
