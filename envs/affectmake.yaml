# The dependencies of pyproject.toml. A test keeps the two lists equal.
# A run pins Python and each package to the version beside affectmake itself, and adds the
# extras that are installed there.
channels: [conda-forge]
dependencies:
  - python=3.14
  - pip
  - pip:
      - ai-edge-litert>=2.1,<3
      - av>=19.2,<20
      - charset-normalizer>=3.4,<4
      - facenet-pytorch==2.5.3
      - h5py>=3.15,<4
      - huggingface-hub>=2.4,<3
      - jinja2>=3.1.4,<4
      - librosa>=1.1,<2
      - markupsafe>=3.0.3,<4
      - matplotlib>=3.10.5,<4
      - numba>=0.68,<1
      - numpy>=2.3.2,<3
      - openpyxl>=3.1.5,<4
      - opensmile>=2.6,<3
      - pandas>=2.3.3,<4
      - pillow>=11.3,<14
      - platformdirs>=4.3,<5
      - psutil>=6,<8
      - py3langid>=0.4,<0.5
      - pydantic>=2.12,<3
      - pyyaml>=6.0.3,<7
      - requests>=2.32.3,<3
      - rich>=14,<16
      - safetensors>=0.8,<1
      - scikit-learn>=1.7.2,<2
      - scipy>=1.16.1,<2
      - silero-vad>=6.3,<6.4
      - snakemake>=9.27,<9.28
      - soxr>=1,<2
      - threadpoolctl>=3.5,<4
      - timm>=1.0.22,<2
      - tokenizers>=0.23,<1
      - torch>=2.10,<2.17
      - torchvision>=0.25,<1
      - transformers>=5.27,<5.28
