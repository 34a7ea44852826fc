"""The languages that buildpy compiles. A language may have several toolchains."""

from msgspec import Struct

from buildpy.gpu.arch import Amd, Arch
from buildpy.gpu.selector import AmdSelector, Selector
from buildpy.graph.actions import NATIVE
from buildpy.system.size import GIB


class Language(Struct, frozen=True, eq=False, kw_only=True):
    name: str  # as in recipes
    title: str
    option: str  # the flag of `configure` that names its compiler
    memory: int  # the guessed memory of a compile for one arch, if a recipe does not say
    missing: str = "no compiler was found"
    install_hint: str = "install gcc and g++, or clang"
    vendor: str = ""  # whose GPUs it is for
    host_role: str = ""  # the setting that names a host compiler for it, if its toolchains run one
    unasked_headers: tuple[str, ...] = ("stdc-predef.h",)  # what a compiler includes before a source's first line
    sample: str = '#include <stdio.h>\nint main(void) { return puts("") < 0; }\n'  # a program, to try a compiler on


_KERNEL = (
    "#include <vector>\n__global__ void k(int* p) { *p = 1; }\nint main() { k<<<1, 1>>>(std::vector<int>().data()); }\n"
)
C = Language(name="c", title="C", option="--cc", memory=GIB // 8)
CXX = Language(
    name="cxx",
    title="C++",
    option="--cxx",
    memory=GIB // 2,
    sample="#include <string>\nint main() { return std::string().size(); }\n",
)
CUDA = Language(
    name="cuda",
    title="CUDA",
    option="--nvcc",
    memory=GIB,  # an empty file takes 0.2 GB, a CUB reduction 0.6, a CUTLASS GEMM 1.9
    missing="no nvcc was found",
    install_hint="install the CUDA toolkit or buildpy's [cuda] extra, or name nvcc with --nvcc",
    vendor="NVIDIA",
    host_role="cuda_host",
    unasked_headers=("stdc-predef.h", "cuda_runtime.h"),
    sample=_KERNEL,
)
HIP = Language(
    name="hip",
    title="HIP",
    option="--hipcc",
    memory=GIB,
    missing="no hipcc was found",
    install_hint="install ROCm's hipcc, or name hipcc, amdclang++ or clang++ with --hipcc",
    vendor="AMD",
    sample=f"#include <hip/hip_runtime.h>\n{_KERNEL}",
)
LANGUAGES = {language.name: language for language in (C, CXX, CUDA, HIP)}
ASSEMBLY = "asm"  # no language of its own, as the C compiler takes it; but the user can give it flags
GPU_LANGUAGES = {name: language for name, language in LANGUAGES.items() if language.vendor}


class Role(Struct, frozen=True):
    """A compiler that a user can name: one for each language, and a host compiler for those that run one.

    A cross build has two more, for the programs that run while it builds.
    """

    language: Language
    title: str
    option: str


ROLES = {name: Role(language, language.title, language.option) for name, language in LANGUAGES.items()}
ROLES[CUDA.host_role] = Role(CXX, "CUDA host", "-DCMAKE_CUDA_HOST_COMPILER")
ROLES[NATIVE + C.name] = Role(C, "Build C", "CC_FOR_BUILD")
ROLES[NATIVE + CXX.name] = Role(CXX, "Build C++", "CXX_FOR_BUILD")


def language_of(gpus: Arch | Selector) -> Language:
    return HIP if isinstance(gpus, Amd | AmdSelector) else CUDA


def language_of_word(word: str) -> Language:
    """For a word of --archs other than `native`. The keywords `all` and `all-major` are NVIDIA's."""
    return HIP if word.lower().startswith("gfx") else CUDA
