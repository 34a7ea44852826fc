"""Reads the variables by which PyTorch users choose archs, such as TORCH_CUDA_ARCH_LIST."""

from collections.abc import Mapping

from buildpy.errors import UserError
from buildpy.gpu.arch import KEYWORDS, parse_arch, split_list
from buildpy.toolchains.languages import CUDA, HIP

ARCH_VARIABLES = {CUDA.name: "TORCH_CUDA_ARCH_LIST", HIP.name: "PYTORCH_ROCM_ARCH"}
_NAMED_ARCHS = {
    "maxwell": "50 52+ptx",
    "maxwell+tegra": "53",
    "pascal": "60 61+ptx",
    "volta": "70+ptx",
    "volta+tegra": "72",
    "turing": "75+ptx",
    "ampere": "80 86+ptx",
    "ampere+tegra": "87",
    "ada": "89+ptx",
    "hopper": "90+ptx",
    "blackwell": "100 103 120 121+ptx",
    "blackwell+tegra": "110",
    "rubin": "107+ptx",
}


def archs_in(variables: Mapping[str, str], language: str, named: Mapping[str, str]) -> list[str]:
    """The words for --archs that a language's variable stands for. `named` are those of the installed torch."""
    name = ARCH_VARIABLES[language]
    named = {**_NAMED_ARCHS, **named}
    words = [each for word in split_list(variables[name]) for each in split_list(named.get(word.lower(), word))]
    try:
        return [word.lower() if word.lower() in KEYWORDS else str(parse_arch(word)) for word in words]
    except UserError as error:
        raise UserError(f"{error.cause} in {name}", hint=f"{error.hint}; correct it, and use --fresh") from None
