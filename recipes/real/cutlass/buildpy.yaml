# CUTLASS 4: its headers, generated library, unit tests and examples.
#   buildpy configure recipes/real/cutlass -B out -D CUTLASS_DIR=path/to/cutlass -D CUTLASS_NVCC_ARCHS="80;90a"
project:
  name: NvidiaCutlass
  version: ${{ read(src ~ '/include/cutlass/version.h') | regex_findall('define CUTLASS_(?:MAJOR|MINOR|PATCH) (\d+)') | join('.') }}
  default_archs: ${{ CUTLASS_NVCC_ARCHS }}
  known_dtypes: {fp64: , fp32: , tf32: , fp16: , bf16: , fp8: [e4m3, e5m2], fp6: , fp4: , int32: s32, int8: [s8, u8], int4: [s4, u4]}
  package: {namespace: "nvidia::cutlass::", compatibility: any_newer}

options:
  CUTLASS_DIR: {type: path, default: cutlass, env: CUTLASS_DIR, help: A checkout of CUTLASS}
  CUTLASS_NVCC_ARCHS: {type: list, default: [80, 90a]}
  CUTLASS_LIBRARY_OPERATIONS: {type: string, default: all}
  CUTLASS_LIBRARY_KERNELS: {type: string, help: "Patterns for the kernels to generate, with commas between them"}
  CUTLASS_TEST_LEVEL: {type: int, default: 0, choices: [0, 1, 2]}
  GOOGLETEST_DIR: {type: path, default: /usr/src/googletest, env: GOOGLETEST_DIR, help: "Its sources, if need be"}

vars:
  src: ${{ CUTLASS_DIR }}
  # In these folders each file is a program.
  several: "${{ src }}/examples/{13,15,25,41,47,55,67,68,69,70,72,75,76,79,80,81,84,87,92}_*"

defaults:
  cuda_flags: [--expt-relaxed-constexpr, -ftemplate-backtrace-limit=0]
  host_flags: -fno-strict-aliasing
  defines: {CUTLASS_ENABLE_TENSOR_CORE_MMA: 1, CUTLASS_TEST_LEVEL: "${{ CUTLASS_TEST_LEVEL }}"}
  memory: 3G

templates:
  by_arch:
    filters:
      - {match: ["sm<sm>_*", "*_sm<sm>[._]*"], archs: "${{ sm ~ 'a' if sm >= 90 else '70..75' if sm == 70 else sm ~ '..' }}"}
      - {match: "*ampere*", archs: [80..]}
      - {match: "*_ada_*", archs: [89..]}
      - {match: "*volta*", archs: [70..75]}
      - {match: "*hopper*", archs: [90a]}
      - {match: "*blackwell_geforce*", archs: [120a, 121a]}
      - {match: ["**/examples/{7[0-8],8[1-46],9[12]}_*/**", "*_blackwell.cu"], archs: [100a]}
  unit:
    kind: test
    extends: by_arch
    deps: unit_main
    defines: {CUTLASS_TARGET_NAME: '"${{ name }}"'}
    filters: {match: "*_{dtype}*"}
    gpus: 1  # the main function asks for one, even where no source has device code
    expect: {skip: '\[  PASSED  \] 0 tests\.\n\Z'}  # its main leaves out the tests for other GPUs
  example:
    kind: test
    extends: by_arch
    deps: [util, "cuda::driver"]
    include_dirs: ["${{ src }}/examples/common", "${{ src }}/examples"]
    install: {component: examples}

targets:
  cutlass:
    kind: header_library
    public: {std: c++17, include_dirs: "${{ src }}/include", deps: "cuda::runtime"}
    check_headers: {files: "${{ src }}/include/cutlass/*.h", exclude: "${{ src }}/**/*_nvrtc.h", language: cuda}
    headers: "${{ src }}/include/**"
    install: {component: headers}
  util:
    kind: header_library
    export_name: tools::util
    public: {include_dirs: "${{ src }}/tools/util/include", deps: [cutlass, "cuda::curand"]}
    headers: "${{ src }}/tools/util/include/**"
    install: {component: headers}

  kernels:
    kind: command
    at: configure
    inputs: "${{ src }}/python/cutlass_library/*.py"
    outputs: ["generated/**/*.{cu,cpp}", generated_kernels.txt]
    run:
      - ["${{ python }}", -B, "${{ src }}/python/cutlass_library/generator.py", --disable-cutlass-package-imports]
      - ["--curr-build-dir=${{ gen_dir }}", "--selected-kernel-list=${{ gen_dir }}/generated_kernels.txt"]
      - "--architectures=${{ archs | map('regex_replace', '[+-].*') | join(';') }}"
      - ["--operations=${{ CUTLASS_LIBRARY_OPERATIONS }}", "--kernels=${{ CUTLASS_LIBRARY_KERNELS }}"]
      - ["--cuda-version=${{ cuda_version }}", --log-level=error]
  library:
    kind: shared_library
    output_name: cutlass
    sources: "${{ src }}/tools/library/src/**/*.{cu,cpp}"
    deps: [kernels, "cuda::driver"]
    exclude: "${{ build_dir }}/gen/kernels/generated/*/*/*.cu"  # the generator writes these, and nothing calls them
    filters: {match: "**/generated/*/<sm>/**", archs: "${{ sm }}.."}
    include_dirs: "${{ src }}/tools/library/src"
    public: {include_dirs: "${{ src }}/tools/library/include", deps: util}
    install: true

  unit_main:
    kind: static_library
    sources: ["${{ src }}/test/unit/test_unit.cpp", "${{ src }}/test/unit/common/*.cpp"]
    public: {include_dirs: "${{ src }}/test/unit/common", deps: [util, googletest, "cuda::driver"]}
  "unit.${{ file.dotted }}":
    extends: unit
    foreach:
      - "${{ src }}/test/unit/{cluster_launch,core,layout,pipeline,substrate,util}/"
      - "${{ src }}/test/unit/{cute,epilogue,gemm,reduction,transform}/*/"
    exclude: "${{ src }}/test/unit/gemm/device"
    sources: "${{ file.path }}/**/*.{cu,cpp}"
    filters: [{match: cluster_launch/, archs: [90a]}, {match: "**/cute/core/", gpus: 0}]
  # These are heavy, so each file is a test.
  "unit.${{ file.dotted | lower }}": {extends: unit, foreach: "${{ src }}/test/unit/{conv,gemm}/device*/**/*.cu"}

  "example.${{ file.name }}":
    extends: example
    foreach: "${{ src }}/examples/[0-9]*/"
    sources: "${{ file.path }}/*.{cu,cpp}"
    # Four of these hold Python, a user's own CMake project, or programs that need more macros.
    exclude: ["${{ several }}", "${{ src }}/examples/{40,44,60,77}_*"]
    include_dirs: "${{ file.path }}"
    filters:
      - {match: 03_*/, args: [RowMajor, "--extent=16,16"]}
      - {match: "1[01]_planar*/", deps: library, expect: {not_output: internal error}}  # it exits with 0 if its kernel is missing
      - {match: "{65,82}_*/", gpus: 8}
      - {match: 65_*/, archs: [90a]}
  "example.${{ file.dotted }}":
    extends: example
    foreach: ["${{ several }}/*.cu", "${{ src }}/examples/cute/**/*.cu"]
    include_dirs: "${{ file.dir }}"
    filters: {match: "*_backward.cu", kind: executable}  # the script below runs it
  example.41_backward:
    kind: test
    run:
      - ["${{ python }}", -B, "${{ src }}/examples/41_fused_multi_head_attention/fmha_backward_test.py"]
      - ${{ output_of('example.41_fused_multi_head_attention.fused_multi_head_attention_backward') }}
    deps: example.41_fused_multi_head_attention.fused_multi_head_attention_backward
    expect: {skip: "No module named 'torch'"}

  googletest:
    kind: external
    find:
      - pkg_config: gtest
      - {path: "${{ GOOGLETEST_DIR }}", recipe: ../../hopper_tests/googletest.yaml, targets: gtest}
