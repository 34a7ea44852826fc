# One nvbench program for each file under bench/ and each pair of Thrust's host and device systems.
project: {name: benchmark_matrix, default_archs: [90]}

options:
  hosts: {type: list, default: [cpp], choices: [cpp, omp, tbb]}
  devices: {type: list, default: [cuda], choices: [cuda, cpp, omp, tbb]}

defaults: {std: c++17}

targets:
  "thrust.${{ host }}.${{ device }}.${{ file.dotted }}.base":
    kind: benchmark
    foreach: "bench/**/*.cu"
    matrix:
      host: {cpp: {}, omp: {deps: openmp}, tbb: {deps: tbb}}
      device:
        cuda: {cuda_flags: {when: cuda_id == 'nvcc', then: --extended-lambda}}
        cpp: {language: cxx}
        omp: {language: cxx, deps: openmp}
        tbb: {language: cxx, deps: tbb}
    when: host in hosts and device in devices
    deps: nvbench_helper
    gpus: 1  # nvbench times on a GPU's stream, whatever the device system
    defines:
      THRUST_HOST_SYSTEM: THRUST_HOST_SYSTEM_${{ host | upper }}
      THRUST_DEVICE_SYSTEM: THRUST_DEVICE_SYSTEM_${{ device | upper }}

  bench_registry: {kind: command, render: registry.csv.j2, outputs: "${{ build_dir }}/cccl_meta_bench.csv"}

include: helper
