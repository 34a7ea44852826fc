# Composable Kernel's library of instances and its examples. -D GPU_TARGETS and -D DTYPES mean what they did in CMake.
#   buildpy configure recipes/real/composable_kernel -B out -D CK_DIR=path/to/ck -D GPU_TARGETS="gfx90a;gfx942"
project:
  name: composable_kernel
  default_archs: [gfx90a, gfx942, gfx1100]
  known_dtypes: {fp64: f64, fp32: f32, fp16: f16, bf16: b16, fp8: f8, bf8: , int8: i8}

options:
  CK_DIR: {type: path, default: composable_kernel, env: CK_DIR, help: A checkout of Composable Kernel}
  DL_KERNELS: {help: Build the kernels that use dot instructions}
  DPP_KERNELS: {help: Build the kernels that use data-parallel primitives}
  USE_BITINT_EXTENSION_INT4: {help: Build the examples for 4-bit integers}

defaults:
  language: hip
  memory: 3G
  hip_flags: [-mllvm, -amdgpu-early-inline-all=true, -mllvm, -amdgpu-function-calls=false]

filters:
  - {match: "*_xdl[._]*", archs: [gfx908, gfx90a, gfx942, gfx950]}
  - {match: "*_wmma[._]*", archs: ["gfx11*", "gfx12*"]}
  - {match: "*_mx[._]*", archs: [gfx950]}
  - {match: "*_dl[._]*", when: DL_KERNELS}
  - {match: "*_dpp[._]*", when: DPP_KERNELS}
  - {match: "*_int4*", when: USE_BITINT_EXTENSION_INT4, defines: CK_EXPERIMENTAL_BIT_INT_EXTENSION_INT4}
  # Only these GPUs multiply fp8 matrices.
  - {match: ["*_xdl_universal*_f8_*", "*_multiply_multiply*_f8_*"], archs: [gfx942, gfx950]}
  - {match: "*_wmma*_{f8,fp8}[._]*", archs: ["gfx12*"]}

targets:
  config: {kind: command, render: config.h.j2, outputs: ck/config.h}
  utility:
    kind: static_library
    sources: "${{ CK_DIR }}/library/src/utility/*.cpp"
    public:
      std: c++17
      include_dirs: ["${{ CK_DIR }}/include", "${{ CK_DIR }}/library/include"]
      deps: [config, threads]
    install: true

  # An instance is built if any of its dtypes is on.
  "instances.${{ file.name }}":
    kind: object_library
    foreach: "${{ CK_DIR }}/library/src/tensor_operation_instance/gpu/*/"
    sources: "${{ file.path }}/**/*.cpp"
    filters: {match: "*_{any_dtype}*"}
    deps: utility
  device_operations: {kind: static_library, deps: instances, public: {deps: utility}, install: true}

  # An example needs all of its dtypes.
  "example.${{ file.dotted }}":
    kind: test
    foreach: "${{ CK_DIR }}/example/[0-9]*/**/*.cpp"
    filters: {match: "*_{dtype}*"}
    deps: utility
    install: {component: examples}
