import pytest
from machine import need
from project import MAIN

RECIPE = """
    targets:
      lib: {kind: static_library, sources: lib.cu, rdc: true}
      app: {kind: executable, sources: [app.cu, main.cpp], deps: lib, archs: [90a, 100f]}
      amd: {kind: shared_library, sources: k.hip}
"""
KERNEL = "__global__ void %s() {}"
FILES = {"buildpy.yaml": RECIPE, "lib.cu": KERNEL % "a", "app.cu": KERNEL % "b", "main.cpp": MAIN}


@pytest.mark.slow
def test_verify_catches_archs_that_the_plan_does_not_name(project):
    need("nvcc"), need("hipcc"), need("cuobjdump")
    project.write(FILES | {"k.hip": "#include <hip/hip_runtime.h>\n" + KERNEL % "c"})
    project.configure("--archs", "80+ptx,90,100,gfx90a:xnack+")
    assert "planned archs: 3 of 3" in project.buildpy("build", "--verify")
    project.env |= {
        "NVCC_APPEND_FLAGS": "-gencode=arch=compute_75,code=sm_75",
        "HIPCC_COMPILE_FLAGS_APPEND": "--offload-arch=gfx908",
    }
    message = project.buildpy("build", "--verify", status=1)
    assert "bin/app holds sm_75" in message and "lib/libamd.so holds gfx908" in message and "0 of 3" in message


@pytest.mark.slow
def test_it_reads_the_objects_of_clangs_new_offload_driver(project):
    project.write("targets: {k: {kind: static_library, sources: k.hip, rdc: true, hip_flags: --offload-new-driver}}")
    project.write({"k.hip": "#include <hip/hip_runtime.h>\n" + KERNEL % "k"})
    project.env["HIP_DEVICE_LIB_PATH"] = need("device libs")
    project.configure("--hipcc", need("clang++-19"), "--archs", "gfx90a:xnack+,gfx1100")
    assert "planned archs: 1 of 1" in project.buildpy("build", "--verify")


def test_machine_code_that_a_device_link_makes_of_ptx_is_planned(project):
    need("nvcc"), need("cuobjdump")
    project.write(FILES).write("targets: {app: {kind: executable, sources: [app.cu, main.cpp], rdc: true}}")
    project.configure("--archs", "80-virtual")
    assert "planned archs: 1 of 1" in project.buildpy("build", "--verify")


@pytest.mark.slow
def test_a_source_with_no_kernel_needs_no_device_code(project):
    project.write("targets: {k: {kind: static_library, sources: [{files: k.hip, archs: [gfx90a]}, plain.hip]}}")
    project.write({"k.hip": "#include <hip/hip_runtime.h>\n" + KERNEL % "k", "plain.hip": "int plain() { return 1; }"})
    project.env["HIP_DEVICE_LIB_PATH"] = need("device libs")
    project.configure("--hipcc", need("clang++-19"), "--archs", "gfx90a,gfx1100")
    assert "planned archs: 1 of 1" in project.buildpy("build", "--verify")


def test_an_arch_that_a_launcher_takes_away_is_missed(project):
    need("nvcc"), need("cuobjdump")
    project.write("targets: {k: {kind: static_library, sources: k.cu}}").write({"k.cu": KERNEL % "k"})
    project.write({"drop": '#!/bin/bash\nexec "${@/*compute_80*/-DDROPPED}"\n'}).root.joinpath("drop").chmod(0o755)
    project.configure("--archs", "80,90", "--compiler-launcher", project.root / "drop")
    assert "lib/libk.a lacks sm_80" in project.buildpy("build", "--verify", status=1)


@pytest.mark.slow
def test_it_reads_compressed_bundles(project):
    project.write("targets: {k: {kind: shared_library, sources: k.hip, hip_flags: --offload-compress}}")
    project.write({"k.hip": "#include <hip/hip_runtime.h>\n" + KERNEL % "k"})
    project.env["HIP_DEVICE_LIB_PATH"] = need("device libs")
    project.configure("--hipcc", need("clang++-19"), "--archs", "gfx90a,gfx1100")
    assert "planned archs: 1 of 1" in project.buildpy("build", "--verify")
    assert b"CCOB" in (project.out / "lib/libk.so").read_bytes()
    project.env["CCC_OVERRIDE_OPTIONS"] = "s/=gfx90a/=gfx908/"
    assert "lacks gfx90a and holds gfx908" in project.buildpy("build", "--verify", status=1)


@pytest.mark.slow
def test_each_file_of_a_device_binary_is_read(project):
    need("nvcc"), need("cuobjdump")
    project.write({"k.cu": KERNEL % "k"}).write("""
        targets:
          single: {kind: device_binary, sources: k.cu}
          fat: {kind: device_binary, sources: k.cu, format: fatbin}
          rays: {kind: device_binary, sources: k.cu, format: optix_ir}
    """)
    project.write({"swap": '#!/bin/bash\nexec "${@//_80/_86}"\n'}).root.joinpath("swap").chmod(0o755)
    project.configure("--archs", "80+ptx", "--compiler-launcher", project.root / "swap")
    message = project.buildpy("build", "--verify", status=1)
    assert "k_sm80.cubin lacks sm_80 and holds sm_86" in message and "0 of 4" in message
