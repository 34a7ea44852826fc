# With the pyproject.toml beside it, this takes the place of causal-conv1d's setup.py.
project:
  version: ${{ read('causal_conv1d/__init__.py') | regex_findall('__version__ = "(.+)"') | first }}
  default_archs: [75, 80, 87, 90, 100, 103, 110, 120, 121]

targets:
  ops:
    kind: python_module
    module: causal_conv1d_cuda
    sources: "csrc/*.{cpp,cu}"
    deps: torch
    cuda_flags:
      - [-U__CUDA_NO_HALF_OPERATORS__, -U__CUDA_NO_HALF_CONVERSIONS__, -U__CUDA_NO_BFLOAT16_CONVERSIONS__]
      - [--expt-extended-lambda, --use_fast_math, -lineinfo]
