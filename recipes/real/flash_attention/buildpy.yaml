# FlashAttention 2's CUDA kernels, for just the head sizes and dtypes that you need. PyTorch must be installed.
#   buildpy configure recipes/real/flash_attention -B out -D FLASH_ATTN_DIR=path/to/it -D hdims=64,128 --dtypes fp16
project:
  name: flash_attention
  version: ${{ read(FLASH_ATTN_DIR ~ '/flash_attn/__init__.py') | regex_findall('__version__ = "(.+)"') | first }}
  default_archs: ${{ FLASH_ATTN_CUDA_ARCHS }}
  known_dtypes: [fp16, bf16]

options:
  FLASH_ATTN_DIR: {type: path, default: flash-attention, env: FLASH_ATTN_DIR, help: A checkout of FlashAttention}
  FLASH_ATTN_CUDA_ARCHS: {type: list, default: [80, 90, 100, 120], env: FLASH_ATTN_CUDA_ARCHS}
  hdims: {type: list, default: [32, 64, 96, 128, 192, 256], choices: [32, 64, 96, 128, 192, 256], help: Head sizes}
  backward: {default: true, help: Build the kernels for training too}
  split: {default: true, help: "Build the kernels that split long keys, as for decoding. They take longest."}

filters:
  - {match: "*_hdim<hdim>_{dtype}_*", when: hdim in hdims}
  - {match: "*_bwd_*", when: backward}
  - {match: "*_split_*", when: split}

targets:
  kernels:
    kind: static_library
    output_name: flash_attention
    sources: "${{ FLASH_ATTN_DIR }}/csrc/flash_attn/src/*.cu"
    archs: [80..]
    memory: 4G
    cuda_flags: [--expt-extended-lambda, --use_fast_math]
    public:
      include_dirs: "${{ FLASH_ATTN_DIR }}/csrc/flash_attn/src"
      system_include_dirs: "${{ FLASH_ATTN_DIR }}/csrc/cutlass/include"
      cuda_flags: --expt-relaxed-constexpr
      deps: torch_headers

  "forward.${{ dtype }}.${{ hdim }}":
    kind: test
    matrix: {dtype: {fp16: {defines: ELEMENT=half_t}, bf16: {defines: ELEMENT=bfloat16_t}}, hdim: "${{ hdims }}"}
    sources: forward.cu
    dtypes: ${{ dtype }}
    archs: [80..]
    defines: {HEAD_SIZE: "${{ hdim }}"}
    deps: [kernels, torch_cuda]
    runs: {full: {}, causal: {args: causal}}
    expect: {output: "^largest error"}

  torch_headers:
    kind: external
    find:
      python_package: torch
      public: {std: c++20, system_include_dirs: include, defines: C10_CUDA_NO_CMAKE_CONFIGURE_FILE}
  torch_cuda:
    kind: external
    required: false  # a PyTorch without CUDA has enough to compile the kernels
    find: {python_package: torch, public: {libs: [lib/libc10_cuda.so, lib/libc10.so]}}
