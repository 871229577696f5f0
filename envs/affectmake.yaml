# The dependencies of pyproject.toml. A test keeps the two lists equal.
channels: [conda-forge]
dependencies:
  - python=3.11
  - pip
  - pip:
      - av>=18
      - facenet-pytorch==2.5.3
      - h5py>=3.12
      - huggingface-hub>=1
      - librosa>=0.11
      - numpy>=2
      - openpyxl>=3.1
      - opensmile>=2.6
      - pillow>=11
      - psutil>=6
      - py-feat>=2.1.5,<2.2
      - pydantic>=2.9
      - pyyaml>=6
      - safetensors>=0.5
      - snakemake>=9.27,<10
      - soxr>=0.5
      - timm>=1.0.20
      - torch>=2.9
      - torchvision>=0.24
      - transformers>=5.27,<6
