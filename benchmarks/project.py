"""A project, described once and written out for each build tool."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Target:
    name: str
    folder: str
    is_program: bool
    sources: list[str]
    deps: list[str] = field(default_factory=list)
    public_deps: list[str] = field(default_factory=list)
    archs: Sequence[str] = ()  # the only ones that its kernels have code for


@dataclass
class Project:
    """Targets come after their deps. Each has a macro of its own, and each library a public include folder."""

    archs: Sequence[str]
    targets: list[Target]
    files: dict[str, str]

    def folders(self) -> dict[str, list[Target]]:
        grouped = defaultdict(list)
        for target in self.targets:
            grouped[target.folder].append(target)
        return grouped

    def write(self, root: Path, *, peers: bool = True, by_hand: bool = False) -> Path:
        """`by_hand` writes it as people do, with options, templates, globs and filters; and not for Meson."""
        files = {**self.files, **dict(_buildpy(self, by_hand))}
        if by_hand:
            files |= dict(_cmake(self, by_hand)) | {f"{each.folder}/{each.name}_fp8.cu": "" for each in self.targets}
        elif peers:
            files |= {**dict(_cmake(self, by_hand)), **dict(_meson(self))}
        for folder in {name.rpartition("/")[0] for name in files} | {f"{each}/include" for each in self.folders()}:
            (root / folder).mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (root / name).write_text(text)
        return root


_BY_HAND = """\
options:
  with_fp8: {default: false}
  with_checks: {default: true}
  with_programs: {default: true}
  level: {type: int, default: 2}
filters:
  - {match: "*_fp8*", when: with_fp8}
  - {match: "*_{dtype}*"}
  - {match: "*_sm{arch}*"}
templates:
  part:
    sources: "${{ source_dir }}/${{ name }}_*.{cpp,cu}"
    defines:
      - BENCH_LEVEL_${{ level + 1 }}
      - BENCH_IN_${{ name | upper }}
      - {when: with_checks and level > 1, then: BENCH_CHECKED}
  library: {extends: part, kind: static_library}
  program: {extends: part, kind: executable, when: with_programs}
include: "c*/m*"
"""
_BY_HAND_IN_CMAKE = """\
option(WITH_FP8 "" OFF)
option(WITH_CHECKS "" ON)
option(WITH_PROGRAMS "" ON)
set(LEVEL 2 CACHE STRING "")
function(part name)
  file(GLOB sources CONFIGURE_DEPENDS ${name}_*.cpp ${name}_*.cu)
  if(NOT WITH_FP8)
    list(FILTER sources EXCLUDE REGEX "_fp8[^/]*$")
  endif()
  target_sources(${name} PRIVATE ${sources})
  math(EXPR next "${LEVEL} + 1")
  string(TOUPPER ${name} upper)
  target_compile_definitions(${name} PRIVATE BENCH_LEVEL_${next} BENCH_IN_${upper})
  if(WITH_CHECKS AND LEVEL GREATER 1)
    target_compile_definitions(${name} PRIVATE BENCH_CHECKED)
  endif()
endfunction()"""


def _buildpy(project: Project, by_hand: bool) -> Iterator[tuple[str, str]]:
    folders = project.folders()
    head = f"project: {{name: bench, default_archs: [{', '.join(project.archs)}]}}\ndefaults: {{std: c++17}}\n"
    yield "buildpy.yaml", head + (_BY_HAND if by_hand else "include:\n" + "".join(f"  - {each}\n" for each in folders))
    for folder, targets in folders.items():
        lines = ["targets:"]
        for target in targets:
            lines.append(f"  {target.name}:")
            if by_hand:
                lines.append(f"    extends: {'program' if target.is_program else 'library'}")
            else:
                lines.append(f"    kind: {'executable' if target.is_program else 'static_library'}")
                lines.append(f"    sources: [{', '.join(target.sources)}]")
            lines.append(f"    defines: [BENCH_{target.name}=1]")
            if target.deps:
                lines.append(f"    deps: [{', '.join(target.deps)}]")
            if target.archs:
                lines.append(f"    tuned_for: [{', '.join(target.archs)}]")
            if not target.is_program:
                deps = f", deps: [{', '.join(target.public_deps)}]" if target.public_deps else ""
                lines.append(f"    public: {{include_dirs: [include]{deps}}}")
        yield f"{folder}/buildpy.yaml", "\n".join(lines) + "\n"


def _cmake(project: Project, by_hand: bool) -> Iterator[tuple[str, str]]:
    """-DTUNED=ON gives each target its own archs, and nvcc its threads."""
    folders = project.folders()
    lines = [
        "cmake_minimum_required(VERSION 3.25)",
        f"set(CMAKE_CUDA_ARCHITECTURES {' '.join(f'{arch}-real' for arch in project.archs)})",
        "project(bench CXX CUDA)",
        "set(CMAKE_CXX_STANDARD 17)",
        "set(CMAKE_CUDA_STANDARD 17)",
        "set(CMAKE_CXX_SCAN_FOR_MODULES OFF)",
        "set(CMAKE_POSITION_INDEPENDENT_CODE ON)",
        "set(CMAKE_EXPORT_COMPILE_COMMANDS ON)",  # buildpy and Meson always write this file
        'if(TUNED)\n  string(APPEND CMAKE_CUDA_FLAGS " --threads=0")\nendif()',
        *([_BY_HAND_IN_CMAKE] if by_hand else []),
    ]
    yield "CMakeLists.txt", "\n".join(lines + [f"add_subdirectory({folder})" for folder in folders]) + "\n"
    for folder, targets in folders.items():
        lines = []
        for target in targets:
            name, sources = target.name, "" if by_hand else " ".join(target.sources)
            is_optional = by_hand and target.is_program
            lines += ["if(WITH_PROGRAMS)"] * is_optional
            if target.is_program:
                lines.append(f"add_executable({name} {sources})")
            else:
                lines += [f"add_library({name} STATIC {sources})", f"target_include_directories({name} PUBLIC include)"]
            lines.append(f"target_compile_definitions({name} PRIVATE BENCH_{name}=1)")
            lines += [f"part({name})"] * by_hand
            for scope, deps in (("PRIVATE", target.deps), ("PUBLIC", target.public_deps)):
                if deps:
                    lines.append(f"target_link_libraries({name} {scope} {' '.join(deps)})")
            if target.archs:
                archs = " ".join(f"{arch}-real" for arch in target.archs)
                lines.append(f"if(TUNED)\n  set_property(TARGET {name} PROPERTY CUDA_ARCHITECTURES {archs})\nendif()")
            lines += ["endif()"] * is_optional
        yield f"{folder}/CMakeLists.txt", "\n".join(lines) + "\n"


def _meson(project: Project) -> Iterator[tuple[str, str]]:
    def gencode(archs: Sequence[str]) -> list[str]:
        return [f"--generate-code=arch=compute_{arch},code=sm_{arch}" for arch in archs]

    def listed(names: Sequence[str], ending: str = "") -> str:
        return f"[{', '.join(name + ending for name in names)}]"

    folders = project.folders()
    options = ["cpp_std=c++17", "cuda_std=c++17", "buildtype=release", "b_ndebug=true"]
    lines = [f"project('bench', 'cpp', 'cuda', default_options: {options})", f"archs = {gencode(project.archs)}"]
    yield "meson.build", "\n".join(lines + [f"subdir('{folder}')" for folder in folders]) + "\n"
    for folder, targets in folders.items():
        lines = ["here = include_directories('include')"]
        for target in targets:
            name, macro = target.name, [f"-DBENCH_{target.name}=1"]
            common = (
                f"'{name}', {target.sources}, cpp_args: {macro}, implicit_include_directories: false, "
                f"cuda_args: {macro} + {gencode(target.archs) or 'archs'}, "
                f"dependencies: {listed(target.deps + target.public_deps, '_dep')}"
            )
            if target.is_program:
                lines.append(f"executable({common})")
            else:
                lines.append(f"{name}_lib = static_library({common}, include_directories: here)")
                lines.append(
                    f"{name}_dep = declare_dependency(link_with: {name}_lib, include_directories: here, "
                    f"dependencies: {listed(target.public_deps, '_dep')})"
                )
        yield f"{folder}/meson.build", "\n".join(lines) + "\n"
