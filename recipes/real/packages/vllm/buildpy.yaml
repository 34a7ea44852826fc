# vLLM 0.22's own modules for CUDA 13, in place of its CMake. The projects that it downloads and builds besides, such as
# FlashAttention and DeepGEMM, are left out. `-D modules=_moe_C` builds one module.
project: {name: vllm}

options:
  VLLM_CUTLASS_SRC_DIR: {type: path, env: VLLM_CUTLASS_SRC_DIR, help: A checkout of CUTLASS 4.4.2}
  modules: {type: list, default: [_C, _C_stable_libtorch, _moe_C, cumem_allocator, spinloop]}
  with_marlin: {type: bool, default: true, help: Marlin's kernels take most of the time}

vars:
  suffixed: ${{ archs | join(" ") | regex_findall("[0-9]+[af]") }}
  supported: ${{ [75, 80, 86, 87, 89, 90, 100, 110, 120] + suffixed }}
  hopper: ${{ "90a" if "90a" in suffixed else "90+ptx" }}

templates:
  module: {kind: python_module, module: "vllm.${{ name }}", when: name in modules, std: c++20, include_dirs: csrc}
  kernels:
    extends: module
    abi3: "3.10"
    deps: [torch, cutlass, "cuda::driver"]
    cuda_flags:
      - [-U__CUDA_NO_HALF_OPERATORS__, -U__CUDA_NO_HALF2_OPERATORS__]
      - [-U__CUDA_NO_HALF_CONVERSIONS__, -U__CUDA_NO_BFLOAT16_CONVERSIONS__]
      - [-DENABLE_FP8, --compress-mode=size]
    filters:
      - {match: "**/marlin*/*.cu", cuda_flags: -static-global-template-stub=false}
      - {match: "sm75_kernel_*", tuned_for: [75]}
      - {match: "sm80_kernel_*", tuned_for: [80+ptx]}
      - {match: "sm89_kernel_*", tuned_for: [89, 120]}
      - {match: "dsv3_*", archs: [90a, 100f, 110f]}
  # Each generator writes beside its own script, so a copy of it is run.
  generator:
    kind: command
    at: configure
    env:
      COPY: ${{ gen_dir }}
      ARCHS: ${{ archs | join(",") | regex_replace("(?=[0-9]([^0-9]|$))", ".") }}  # 9.0a for 90a
    run: [sh, -c, 'cp "$@" "$COPY" && "$0" "$COPY/${1##*/}" "$ARCHS"', "${{ python }}", "${{ inputs }}"]
  marlin: {extends: generator, when: with_marlin, outputs: [kernel_selector.h, "sm*_kernel_*.cu"]}

targets:
  cutlass:
    kind: external
    find:
      - {path: "${{ VLLM_CUTLASS_SRC_DIR }}", public: &headers {include_dirs: [include, tools/util/include]}}
      - {git: "https://github.com/NVIDIA/cutlass", rev: da5e086dab31d63815acafdac9a9c5893b1c69e2, public: *headers}

  marlin: {extends: marlin, inputs: csrc/quantization/marlin/generate_kernels.py}
  marlin_moe: {extends: marlin, inputs: csrc/moe/marlin_moe_wna16/generate_kernels.py}
  machete:
    extends: generator
    archs: [90a]
    deps: cutlass
    inputs: [csrc/quantization/machete/generate.py, "csrc/quantization/machete/*.cuh"]
    env: {PYTHONPATH: "csrc/cutlass_extensions:${{ folder_of('cutlass') }}/python"}
    outputs: "generated/*.cu"

  spinloop:
    extends: module
    sources: csrc/spinloop.cpp
    abi3: "3.11"
    cxx_flags: {when: target_cpu == 'x86_64', then: -mmwaitx}
  cumem_allocator: {extends: module, sources: csrc/cumem_allocator.cpp, abi3: "3.10", deps: "cuda::driver"}

  _C:
    extends: kernels
    optional_deps: [marlin, machete]
    include_dirs: csrc/quantization/marlin
    defines:
      - CUTLASS_ENABLE_DIRECT_CUDA_DRIVER_CALL=1
      - {when: "has_arch('100..119')", then: [ENABLE_ES_MXFP8_GROUPED_MM_SM100=1, ENABLE_NVFP4_SM100=1]}
      - {when: "has_arch('120f')", then: ENABLE_NVFP4_SM120=1}
    sources:
      - tuned_for: ${{ supported }}
        files:
          - "csrc/{cache_kernels,cache_kernels_fused,sampler,topk,cuda_view,cuda_utils_kernels,custom_all_reduce}.cu"
          - "csrc/{fused_deepseek_v4_qnorm_rope_kv_insert,minimax_reduce_rms}_kernel.cu"
          - "csrc/attention/{paged_attention_v1,paged_attention_v2,merge_attn_states}.cu"
          - "csrc/quantization/{activation_kernels,fused_kernels/fused_silu_mul_block_quant}.cu"
          - csrc/mamba/mamba_ssm/selective_scan_fwd.cu
      - "csrc/{torch_bindings,cutlass_extensions/common}.cpp"
      - {files: "csrc/quantization/marlin/*.cu", tuned_for: [75, 80+ptx], when: with_marlin}
      - {files: "csrc/moe/mxfp8_moe/*.cu", tuned_for: [100f, 110f]}
      - {files: csrc/nvfp4_kv_cache_kernels.cu, tuned_for: [100f, 110f, 120f]}
      # It has no kernel, and CMake leaves it to nvcc's default arch.
      - {files: csrc/quantization/machete/machete_pytorch.cu, archs: [90], fixed_archs: [75+ptx]}
    filters:
      - {match: "sm80_kernel_*_bfloat16.cu", tuned_for: [80+ptx, "${{ hopper }}"]}
      - {match: "machete_{mm,prepack}*.cu", archs: [90a]}

  _C_stable_libtorch:
    extends: kernels
    defines:
      - [TORCH_TARGET_VERSION=0x020A000000000000ULL, USE_CUDA, CUTLASS_ENABLE_DIRECT_CUDA_DRIVER_CALL=1, ENABLE_SCALED_MM_C2X=1]
      - {when: "has_arch('90')", then: [ENABLE_SCALED_MM_SM90=1, ENABLE_CUTLASS_MOE_SM90=1]}
      - {when: "has_arch('100..119')", then: [ENABLE_SCALED_MM_SM100=1, ENABLE_CUTLASS_MOE_SM100=1, ENABLE_NVFP4_SM100=1]}
      - {when: "has_arch('120f')", then: [ENABLE_SCALED_MM_SM120=1, ENABLE_CUTLASS_MOE_SM120=1, ENABLE_NVFP4_SM120=1]}
      - {when: "has_arch('100..')", then: ENABLE_CUTLASS_MLA=1}
    sources:
      - files: ["csrc/libtorch_stable/**/*.{cu,cpp}", csrc/cuda_utils_kernels.cu, csrc/cutlass_extensions/common.cpp]
        exclude: ["**/scaled_mm_c2x.cu", "**/hadamard"]
        tuned_for: ${{ supported }}
      - {files: "csrc/libtorch_stable/**/scaled_mm_c2x.cu", tuned_for: [75, 80, 87, 89+ptx]}
      - {files: "csrc/libtorch_stable/**/hadamard_*.cu", tuned_for: [80+ptx, "${{ hopper }}"]}
    filters:
      - {match: "{*_sm90*,w4a8_*}", archs: [90a]}
      - {match: "{*_sm100*,mxfp4_*,nvfp4_scaled_mm_kernels.cu}", archs: [100f, 110f]}
      - {match: "*_sm120*", archs: [120f]}
      - {match: "*nvfp4_{quant_kernels,quant_fusion_kernels,experts_quant,blockwise_moe_kernel}.cu", archs: [100f, 110f, 120f]}
      - {match: moe_data.cu, archs: [90a, 100f, 110f, 120f]}
      - {match: "allspark_*", archs: [80..89]}
      - match: sm100_cutlass_mla_kernel.cu
        archs: [100f, 110f, 120f]
        include_dirs: ["${{ folder_of('cutlass') }}/examples/77_blackwell_fmha", "${{ folder_of('cutlass') }}/examples/common"]

  _moe_C:
    extends: kernels
    optional_deps: marlin_moe
    include_dirs: csrc/moe/marlin_moe_wna16
    sources:
      - {files: "csrc/moe/{*,permute*/*}.{cu,cpp}", exclude: "csrc/moe/*_cpu.cpp", tuned_for: "${{ supported }}"}
      - {files: csrc/moe/marlin_moe_wna16/ops.cu, tuned_for: [75, 80+ptx], when: with_marlin}
