# ggml, from llama.cpp: its CPU and CUDA libraries for x86-64, and its tests of each operation.
#   buildpy configure recipes/real/ggml -B out -D LLAMA_DIR=path/to/llama.cpp --archs 90 --unity
project:
  name: ggml
  version: ${{ read(ggml ~ '/CMakeLists.txt') | regex_findall('set\(GGML_VERSION_(?:MAJOR|MINOR|PATCH) (\d+)') | join('.') }}

options:
  LLAMA_DIR: {type: path, default: llama.cpp, env: LLAMA_DIR, help: A checkout of llama.cpp}
  GGML_CUDA_FA_QUANTS:
    type: list
    default: [q4_0-q4_0, q8_0-q8_0, f16-f16, bf16-bf16, f8_e4m3-f8_e4m3]
    help: The types of K and V that attention is compiled for

vars:
  ggml: ${{ LLAMA_DIR }}/ggml
  src: ${{ ggml }}/src
  types: [q4_0, q4_1, q5_0, q5_1, q8_0, bf16, f16, f8_e4m3]
  # Each K followed by each V, as in q4_0-f16.
  pairs: ${{ (types | map('regex_replace', '.+', '\\g<0>-' ~ types | join(' \\g<0>-')) | join(' ')).split() }}
  macros: ${{ pairs | map('regex_replace', '(.+)-(.+)', 'GGML_CUDA_FA_\\1_\\2') | map('upper') }}
  chosen: ${{ GGML_CUDA_FA_QUANTS | map('regex_replace', '(.+)-(.+)', 'GGML_CUDA_FA_\\1_\\2') | map('upper') }}

templates:
  part:
    kind: shared_library
    version: ${{ project.version }}
    std: [c11, c++17]
    include_dirs: ${{ src }}
    defines: [GGML_SCHED_MAX_COPIES=4, _GNU_SOURCE, _XOPEN_SOURCE=600]
    host_flags: [-Wall, -Wextra, -Wcast-qual, -Wno-unused-function, -Wno-array-bounds]
  backend: {extends: part, deps: ggml-base, defines: GGML_BACKEND_BUILD, public: {defines: GGML_BACKEND_SHARED}}

targets:
  version:
    kind: command
    render: ${{ src }}/ggml-version.h.in
    defines:
      GGML_VERSION: ${{ project.version }}
      GGML_BUILD_COMMIT: unknown
      GGML_VERSION_MAJOR: ${{ project.version.split('.')[0] }}
      GGML_VERSION_MINOR: ${{ project.version.split('.')[1] }}
      GGML_VERSION_PATCH: ${{ project.version.split('.')[2] }}
  ggml-base:
    extends: part
    sources: "${{ src }}/*.{c,cpp}"
    exclude: "${{ src }}/ggml-backend-{dl,reg}.cpp"
    defines: [GGML_BUILD, GGML_USE_OPENMP]
    visibility: hidden
    deps: [version, openmp, threads]
    libs: m
    public: {include_dirs: "${{ ggml }}/include", defines: GGML_SHARED}
  ggml-cpu:
    extends: backend
    sources: ["${{ src }}/ggml-cpu/*.{c,cpp}", "${{ src }}/ggml-cpu/{amx,tiled,llamafile}/*.cpp", "${{ src }}/ggml-cpu/arch/x86/[qr]*"]
    include_dirs: "${{ src }}/ggml-cpu"
    defines: [GGML_AVX, GGML_AVX2, GGML_BMI2, GGML_F16C, GGML_FMA, GGML_SSE42, GGML_USE_CPU_REPACK, GGML_USE_LLAMAFILE, GGML_USE_OPENMP]
    host_flags: [-msse4.2, -mf16c, -mfma, -mbmi2, -mavx, -mavx2]
    deps: [openmp, threads]
  ggml-cuda:
    extends: backend
    sources:
      - "${{ src }}/ggml-cuda/*.cu"
      - "${{ src }}/ggml-cuda/template-instances/{fattn-tile,fattn-mma,mmq,mmf}*.cu"
      - ${{ GGML_CUDA_FA_QUANTS | map('regex_replace', '.+', src ~ '/ggml-cuda/template-instances/fattn-vec-instance-\\g<0>.cu') }}
    # These share headers that have no guard, or a name with another source.
    filters: {match: ["fattn-{mma,tile,vec}*", "{conv2d,cpy,getrows,ggml-cuda,mmvq}.cu"], unity: false}
    defines:
      - [GGML_CUDA_USE_GRAPHS, "GGML_CUDA_FA_QUANTS=\"${{ GGML_CUDA_FA_QUANTS | join(',') }}\""]
      - ${{ chosen | map('regex_replace', '$', '=1') }}
      - ${{ macros | reject('in', chosen) | map('regex_replace', '$', '=0') }}
    cuda_flags: [-use_fast_math, -extended-lambda, {when: cuda_version >= "12.8", then: -compress-mode=size}]
    cuda_runtime: shared
    deps: ["cuda::cublas", "cuda::cublasLt", "cuda::driver"]
    libs: dl
  ggml:
    extends: part
    sources: "${{ src }}/ggml-backend-{dl,reg}.cpp"
    defines: GGML_BUILD
    libs: dl
    public: {deps: [ggml-base, ggml-cpu, ggml-cuda], defines: [GGML_USE_CPU, GGML_USE_CUDA]}
  test-backend-ops:
    kind: test
    sources: "${{ LLAMA_DIR }}/tests/test-backend-ops.cpp"
    std: c++17
    deps: [ggml, threads]
    gpus: 1
