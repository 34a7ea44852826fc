"""The projects that are measured. `python -m benchmarks.generate FOLDER [TARGETS]` writes the large one alone."""

import random
import sys
from pathlib import Path

from benchmarks.project import Project, Target

ARCHS = ("80", "86", "89", "90a")
BASE_FOLDERS = 5
COMPONENT = 15  # folders that may use one another


def large(targets: int) -> Project:
    """Folders of seven libraries and three programs, each with two sources.

    A folder's first library is its interface. It uses one of a few base folders in public, and up to two earlier
    folders of its component in private. The folder's other libraries build on it and on one another.
    """
    choose = random.Random(1)
    project = Project(ARCHS, [], {})
    for number in range(max(targets // 10, 1)):
        folder, names = f"c{number // COMPONENT}/m{number}", [f"m{number}_{index}" for index in range(10)]
        earlier = range(max(number - number % COMPONENT, BASE_FOLDERS), number)
        for index, name in enumerate(names):
            target = Target(name, folder, index >= 7, [f"{name}_host.cpp", f"{name}_kernel.cu"])
            if index == 0:
                target.public_deps = [f"m{choose.randrange(min(number, BASE_FOLDERS))}_0"] if number else []
                target.deps = [f"m{other}_0" for other in choose.sample(earlier, min(len(earlier), 2))]
            elif index < 7:
                target.public_deps, target.deps = names[:1], choose.sample(names[1:index], min(index - 1, 1))
            else:
                target.deps = choose.sample(names[1:7], 2)
            project.targets.append(target)
            project.files |= _small_sources(target)
    return project


def _small_sources(target: Target) -> dict[str, str]:
    def includes(names: list[str]) -> str:
        return "".join(f'#include "{name}.h"\n' for name in names)

    name, start = target.name, f"{target.folder}/{target.name}"
    head = includes(target.deps if target.is_program else [name, *target.deps])
    calls = "".join(f" + {dep}()" for dep in target.deps + target.public_deps)
    files = {
        f"{start}_host.cpp": f"{head}int {'main' if target.is_program else name}() {{ return 0{calls}; }}\n",
        f"{start}_kernel.cu": f"{head}__global__ void {name}_kernel(float* x) {{ x[threadIdx.x] *= 2; }}\n",
    }
    if not target.is_program:
        files[f"{target.folder}/include/{name}.h"] = f"#pragma once\n{includes(target.public_deps)}int {name}();\n"
    return files


def _kernel(name: str, condition: str, variants: int) -> str:
    """A register-tiled matrix product in several sizes, whose compile time is nearly all device code."""
    instances = "".join(
        f"template __global__ void {name}<{12 + 2 * size}>(const float*, const float*, float*, int);\n"
        for size in range(variants)
    )
    return f"""template <int Depth> __global__ void {name}(const float* a, const float* b, float* c, int n) {{
#if {condition}
  float sum[8][8] = {{}};
  for (int start = 0; start < n; start += Depth) {{
#pragma unroll
    for (int k = 0; k < Depth; ++k)
#pragma unroll
      for (int i = 0; i < 64; ++i)
        sum[i / 8][i % 8] +=
            a[(threadIdx.y * 8 + i / 8) * n + start + k] * b[(start + k) * n + threadIdx.x * 8 + i % 8];
  }}
#pragma unroll
  for (int i = 0; i < 64; ++i) c[(threadIdx.y * 8 + i / 8) * n + threadIdx.x * 8 + i % 8] = sum[i / 8][i % 8];
#endif
}}
{instances}"""


def _kernel_project(families: dict[str, tuple[tuple[str, ...], str, int]], variants: int) -> Project:
    project = Project(ARCHS, [], {"kernels/main.cpp": "int main() { return 0; }\n"})
    for family, (archs, condition, files) in families.items():
        names = [f"{family}_{number}" for number in range(files)]
        project.targets.append(Target(family, "kernels", False, [f"{name}.cu" for name in names], archs=archs))
        project.files |= {f"kernels/{name}.cu": _kernel(name, condition, variants) for name in names}
    project.targets.append(Target("program", "kernels", True, ["main.cpp"], list(families)))
    return project


def one_kernel(variants: int) -> Project:
    return _kernel_project({"generic": ((), "1", 1)}, variants)


def mixed_kernels(generic: int, files: int, variants: int) -> Project:
    """As in real projects, a kernel's body is compiled out for the GPUs that cannot use it."""
    families: dict[str, tuple[tuple[str, ...], str, int]] = {
        "generic": ((), "1", generic),
        "ampere": (("80",), "__CUDA_ARCH__ < 900", files),
        "hopper": (("90a",), "__CUDA_ARCH__ >= 900", files),
    }
    return _kernel_project({name: family for name, family in families.items() if family[2]}, variants)


def hungry(files: int) -> Project:
    """Three sources in four make the compiler grow to hundreds of megabytes. No recipe says so."""
    project = Project(ARCHS, [], {})
    head = "#define SAME(...) __VA_ARGS__\n#define SUM0 0 +\n"
    head += "".join(f"#define SUM{level + 1}{f' SUM{level}' * 10}\n" for level in range(5))
    for number in range(files):
        name = f"table_{number:02}"
        # Expanding a long macro takes memory, and little time. The large table takes both.
        growth = "#if SAME(SAME(SUM5)) 0\n#endif\n" * (12 if number % 4 else 1)
        project.files[f"tables/{name}.cpp"] = f"""{head}{growth}
struct Table {{
  int cells[100000];
  constexpr Table() : cells{{}} {{ for (int i = 0; i < 100000; ++i) cells[i] = i * {number + 1}; }}
}};
constexpr Table table;
int {name}() {{ return table.cells[7]; }}
"""
    project.targets.append(Target("tables", "tables", False, [name.partition("/")[2] for name in project.files]))
    return project


if __name__ == "__main__":
    large(int(sys.argv[2]) if sys.argv[2:] else 5000).write(Path(sys.argv[1]))
