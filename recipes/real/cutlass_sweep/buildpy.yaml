# `buildpy bench tiles --rank` finds the best tile for a GEMM of CUTLASS: pip install --no-deps nvidia-cutlass==4.2.0.0
# Some variants do not compile, and some need more shared memory than a GPU has.
project: {name: cutlass_sweep}

targets:
  "tiles.${{ m }}x${{ n }}x${{ stages }}":
    kind: benchmark
    matrix: {m: [32, 128, 256], n: [64, 128], stages: [3, 6]}
    sources: tiles.cu
    archs: [80..]
    deps: cutlass
    std: c++17
    defines: {TILE_M: "${{ m }}", TILE_N: "${{ n }}", STAGES: "${{ stages }}"}
    expect: {time: 'took (\S+ us)'}
    build_by_default: false

  cutlass:
    kind: external
    find: {python_package: cutlass_library, public: {system_include_dirs: source/include}}
