"""Links relocatable device code, once for each final binary or resolved archive."""

import re
from collections.abc import Sequence

from buildpy.actions.model import Actions, Paths, Step
from buildpy.errors import UserError
from buildpy.gpu.arch import Nvidia, check_features, normalize
from buildpy.plan.model import File, Target
from buildpy.prepare.context import Context
from buildpy.store.layout import target_path
from buildpy.toolchains import hip, nvcc
from buildpy.toolchains.unit import OPTIMIZATION

Object = tuple[File, str]


def relocatable(objects: Sequence[Object], language: str) -> list[Object]:
    return [each for each in objects if each[0].keys.rdc and each[0].language == language]


def link_cuda(
    context: Context, paths: Paths, actions: Actions, target: Target, files: list[File], inputs: list[str]
) -> str:
    """Returns an object to link beside `inputs`, which are objects and archives."""
    _refuse_mixed_family(context, target, files)
    # nvlink makes machine code alone; the PTX stays in the objects.
    archs = normalize(Nvidia(a.number, a.suffix) for file in files for a in file.archs if isinstance(a, Nvidia))
    output = _output(paths, target, "cuda")
    tool = context.compilers.nvcc()
    assert tool
    search = [f"-L{paths(folder)}" for folder in tool.lib_dirs if not folder.endswith("/stubs")]
    flags = [*nvcc.gencode(archs), "-Xcompiler=-fPIC", *_carried(context, target, files, "cuda")]
    actions.steps.append(Step("cuda_link", [output], inputs, [*flags, *search, *inputs]))
    return output


def link_hip(context: Context, paths: Paths, actions: Actions, target: Target, objects: list[Object]) -> str:
    """Returns one object that takes the place of `objects`."""
    archs = normalize(arch for file, _ in objects for arch in file.archs)
    check_features(archs, target.at)
    tool = context.compilers.hip()
    assert tool
    output, inputs = _output(paths, target, "hip"), list(dict.fromkeys(path for _, path in objects))
    flags = [OPTIMIZATION[context.build_type][0], *_carried(context, target, [file for file, _ in objects], "hip")]
    actions.steps.append(Step("hip_link", [output], inputs, [*hip.offload(tool, archs), *flags, *inputs]))
    return output


def _carried(context: Context, target: Target, files: Sequence[File], language: str) -> list[str]:
    """The flags of the compiles, and of the target itself, that the device link needs too."""
    alone, valued = (nvcc if language == "cuda" else hip).DEVICE_LINK_FLAGS
    own = (getattr(keys, f"{language}_flags") for keys in (*(file.keys for file in files), target.keys))
    found: dict[tuple[str, ...], None] = {}
    for flags in dict.fromkeys([tuple(context.settings.flags.get(language, ())), *own]):
        words = iter(flags)
        for word in words:
            group = (word, next(words, "")) if re.fullmatch(rf"{valued}|-X\w+|--\w+-options", word) else (word,)
            if re.fullmatch(rf"{alone}|({valued})(=.*)?", word):
                found[tuple(map(nvcc.own_flag, group)) if language == "cuda" else group] = None
    return [word for group in found for word in group]


def _output(paths: Paths, target: Target, language: str) -> str:
    return f"{paths.out}obj/_device_link/{target_path(target.name)}.{language}.o"


def _refuse_mixed_family(context: Context, target: Target, files: list[File]) -> None:
    """nvlink would put 100a code into the 100f image, which the rest of the family then fails to run."""
    family = {a.number: file for file in files for a in file.archs if isinstance(a, Nvidia) and a.suffix == "f"}
    for file in files:
        codes = {(arch.number, arch.suffix) for arch in file.archs if isinstance(arch, Nvidia)}
        for number in sorted(family):
            if (number, "a") in codes and (number, "f") not in codes:
                first, second = context.shown(file.path), context.shown(family[number].path)
                cause = f"'{target.name}' cannot device-link {first} ({number}a) with {second} ({number}f)"
                raise UserError(cause, target.at, "give both the same suffix, or turn rdc off for one of them")
