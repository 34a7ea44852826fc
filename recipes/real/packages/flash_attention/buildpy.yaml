# With the files beside it, this takes the place of FlashAttention 2's setup.py, for NVIDIA's GPUs.
#   pip wheel . --no-build-isolation -C archs=90 -C dtypes=fp16 -C D.hdims=64
project:
  version: ${{ read('flash_attn/__init__.py') | regex_findall('__version__ = "(.+)"') | first }}
  default_archs: [80, 90, 100, 120]
  known_dtypes: [fp16, bf16]

options:
  hdims: {type: list, default: [32, 64, 96, 128, 192, 256], choices: [32, 64, 96, 128, 192, 256], help: Head sizes}
  backward: {default: true, help: Build the kernels for training too}
  split: {default: true, help: "Build the kernels that split long keys, as for decoding. They take longest."}

filters:
  - {match: "*_hdim<hdim>_{dtype}_*", when: hdim in hdims}
  - {match: "*_bwd_*", when: backward}
  - {match: "*_split_*", when: split}

targets:
  ops:
    kind: python_module
    module: flash_attn_2_cuda
    sources:
      - csrc/flash_attn/flash_api.cpp
      - {files: "csrc/flash_attn/src/*.cu", archs: [80..], memory: 4G}
      - {files: left_out.cpp, when: hdims | length < 6 or dtypes | length < 2 or not (backward and split)}
    include_dirs: [csrc/flash_attn, csrc/flash_attn/src, csrc/cutlass/include]
    deps: torch
    cuda_flags:
      - [-U__CUDA_NO_HALF_OPERATORS__, -U__CUDA_NO_HALF_CONVERSIONS__, -U__CUDA_NO_HALF2_OPERATORS__]
      - [-U__CUDA_NO_BFLOAT16_CONVERSIONS__, --expt-extended-lambda, --use_fast_math]
