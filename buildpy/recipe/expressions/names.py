"""The built-in names that expressions can use, and what each means. The manual's reference is generated from these.

The modules in plan/names/, and plan/scope.py, compute their values.
"""

IN_EVERY_EXPRESSION = {
    "project": "`.name`, `.version`; `.is_root`, which is false in a project that another includes; and "
    "`.top_dir`, the folder of the root recipe, also in the recipe of an external.",
    "build_type": "Such as `release`.",
    "archs": 'The requested archs. `==` and `in` take any spelling: `"sm_90" in archs` holds for `90+ptx`, but not '
    "for `90a`.",
    "dtypes": "The dtypes that are on. `==` and `in` take any spelling.",
    "has_arch": '`has_arch("80..")`: whether a requested GPU passes that selector.',
    "cuda": "Whether an NVIDIA arch is requested.",
    "hip": "Whether an AMD arch is requested.",
    "cxx_id": "The C++ compiler: `gcc` or `clang`.",
    "cuda_id": "The CUDA compiler: `nvcc` or `clang`. Empty without one.",
    "hip_id": "The HIP compiler: `clang`. Empty without one.",
    "cxx_version": 'The C++ compiler\'s version. Versions compare by their numbers, so `"12.10"` is after `"12.8"`.',
    "cuda_version": "CUDA's version. Empty without a CUDA compiler.",
    "hip_version": "HIP's version. Empty without a HIP compiler.",
    "torch_version": "The version of the torch in the Python that runs buildpy. Empty without one.",
    "cuda_compiler": "The path of the CUDA compiler. Empty without one.",
    "hip_compiler": "The path of the HIP compiler. Empty without one.",
    "cuda_root": "The folder of CUDA's toolkit. Empty without a CUDA compiler.",
    "hip_root": "The folder of ROCm. Empty without a HIP compiler.",
    "has_flag": '`has_flag("cxx", "-Wgnu")`: whether that language\'s compiler accepts the flag.',
    "target_cpu": "The CPU that the build is for, such as `x86_64` or `aarch64`.",
    "git_rev": "The commit that is checked out, or `unknown`.",
    "python": "The path of the Python that runs buildpy.",
    "source_dir": "The absolute path of the recipe's folder; in a target, that of the target's recipe.",
    "root_dir": "The absolute path of the project's folder.",
    "build_dir": "The absolute path of the output folder.",
    "installed": '`installed("share/p")`: the absolute path that this will have below the prefix that configure was '
    "given, in the folder that the user has asked for. A file that holds it cannot be installed into another prefix.",
    "install_folders": "The install's `PREFIX`, and the folders that the user has named: `install_folders.LIBDIR` is "
    "`lib64` after `-DCMAKE_INSTALL_LIBDIR=lib64`.",
    "read": '`read("version.h")`: the text of a file. It must lie in the project, or below a folder that a `path` '
    "option names, and not in the output folder.",
}
IN_A_TARGET = {
    "name": "The target's name.",
    "gen_dir": "The absolute path of the folder for this target's generated files.",
    "folder_of": '`folder_of("cutlass")`: the absolute path of the folder of this dep, which is an external.',
    "output_of": '`output_of("solver")`: the absolute path of the file that this dep makes; a list if it makes '
    "several.",
}
IN_A_COMMAND = {
    "inputs": "The command's input files, as paths from the recipe's folder.",
    "outputs": "The command's output files, as paths from the recipe's folder.",
}
FOR_A_FILE = {
    "file": "The file or folder at hand. When `tests/**/*.cu` finds `tests/gemm/f16.cu`, that is its `.path`; `.dir` "
    "is `tests/gemm`, `.name` is `f16.cu`, `.stem` is `f16` and `.dotted` is `gemm.f16`.",
}
