"""A HIP project whose objects are made in parts, and the check that they are what one compile makes."""

from project import run

from buildpy.builddir.folder import Folder
from buildpy.graph.actions import WATCH

# It needs none of HIP's headers, so it compiles at once. Its private symbols are named after the compile's id.
SOURCE = """
    #define __global__ __attribute__((global))
    #define __device__ __attribute__((device))
    struct dim3 { unsigned x, y, z; dim3(unsigned n) : x(n), y(1), z(1) {} };
    extern "C" int hipLaunchKernel(const void*, dim3, dim3, void**, unsigned long, void*);
    extern "C" int __hipPushCallConfiguration(dim3, dim3, unsigned long = 0, void* = 0);
    #ifdef __gfx908__
    #if __has_include("gfx908.h")
    #include "gfx908.h"
    #endif
    #endif
    static __device__ int own = 1;
    static __global__ void add(int* p) { *p += own++; }
    template <class T> __global__ void set(T* p) { *p = sizeof __FILE__; }
    __attribute__((used)) static void* launch(int* p) { add<<<1, 1>>>(p); set<<<1, 1>>>(p); return &own; }
"""
RECIPE = "defaults: {hip_flags: [-nogpuinc, -Werror, %s]}\ntargets:\n"
WAYS = {
    "plain": "host_flags: -Wall",
    "debug": "hip_flags: [-g, -O0]",
    "rdc": "rdc: true",
    "rdc_debug": "rdc: true, hip_flags: -g",
    "compressed": "hip_flags: --offload-compress",
    "fatbin": "kind: device_binary, format: fatbin",
}


def with_ways(project, ways, flags=""):
    """Give the project a target and a source for each of `ways`, which are keys by name."""
    keys = {name: each if "kind:" in each else f"kind: object_library, {each}" for name, each in ways.items()}
    targets = "".join(f"  {name}: {{sources: {name}.hip, {each}}}\n" for name, each in keys.items())
    return project.write(RECIPE % flags + targets).write({f"{name}.hip": SOURCE for name in ways})


def equal_to_whole(project):
    """Compile whole each object that was made in parts, and compare. Returns the targets of those objects."""
    graph, found = Folder(str(project.ninja_dir)).graph(), set()
    for output, parts in graph.parts.items():
        whole = graph.compiles[output]
        command = graph.command_of(whole.flags.rule, whole.flags, whole.source, "whole.o").replace(WATCH, "")
        command = command.replace("-cuid=whole.o", parts[0].args[0])
        run("sh", "-c", command, cwd=project.ninja_dir, env=project.env)
        assert (project.ninja_dir / output).read_bytes() == (project.ninja_dir / "whole.o").read_bytes(), output
        found.add(whole.output.owner)
    return found
