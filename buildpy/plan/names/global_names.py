"""The values of the built-in names that are the same in every recipe, such as `archs` and `cxx_version`.

Each is computed only when it is used, as it may need a probe.
"""

import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from buildpy.builddir.install import VARIABLES, InstallFolders
from buildpy.externals import bindings
from buildpy.gpu.arch import plain_name
from buildpy.gpu.narrow import narrow
from buildpy.gpu.selector import parse_selector
from buildpy.plan.archs import ArchRequest
from buildpy.plan.names.git_rev import Revision
from buildpy.recipe.expressions.comparable import AnySpelling, Caseless, Version
from buildpy.recipe.listing import Listing
from buildpy.settings.choices import Choices
from buildpy.settings.compilers import Compilers
from buildpy.toolchains.languages import GPU_LANGUAGES

GlobalNames = dict[str, Callable[[], Any]]
SET_BY_ARCHS = frozenset({"archs", "has_arch", *GPU_LANGUAGES})


def global_names(
    out: str, choices: Choices, archs: ArchRequest, compilers: Compilers, revision: Revision, listing: Listing
) -> GlobalNames:
    def has_arch(selector: object) -> bool:
        requested = archs.get()
        return bool(narrow(requested.archs, [(parse_selector(str(selector)),)], (), (), requested.known_numbers).archs)

    def is_requested(language: str) -> bool:
        return bool(archs.get().of(language))

    def version_of(language: str) -> Version:
        tool = compilers.get(language)
        return Version(tool.version if tool else "")

    def id_of(language: str) -> Caseless:
        tool = compilers.gpu(language)
        return Caseless(tool.ID if tool else "")

    def root_of(language: str) -> str:
        tool = compilers.gpu(language)
        return tool.root if tool else ""

    def path_of(language: str) -> str:
        tool = compilers.gpu(language)
        return tool.path if tool else ""

    def installed(path: object) -> str:
        below = InstallFolders.of(choices.settings).of_data(str(path).lstrip("/"))
        whole = os.path.normpath(os.path.join(choices.settings.prefix, below))
        choices.in_prefix.update([] if os.path.isabs(below) else [whole])
        return whole

    def install_folders() -> dict[str, str]:
        prefix, asked = (
            choices.settings.prefix,
            {} if choices.settings.is_for_wheel else choices.settings.install_folders,
        )
        named = {name: asked[it].removeprefix(f"{prefix}/") for name, it in VARIABLES.items() if asked.get(it)}
        return {"PREFIX": prefix, **named}

    def torch_version() -> Version:
        found = bindings.installed_torch(listing)
        return Version(found.version.partition("+")[0] if found else "")

    names: GlobalNames = {
        "build_type": lambda: Caseless(choices.build_type),
        "build_dir": lambda: out,
        "archs": lambda: AnySpelling(map(str, archs.get().archs), plain_name),
        "has_arch": lambda: has_arch,
        "has_flag": lambda: compilers.has_flag,
        "cxx_version": lambda: Version(compilers.cxx().version),
        "cxx_id": lambda: Caseless(compilers.cxx().id),
        "target_cpu": lambda: compilers.machine().cpu,
        "installed": lambda: installed,
        "install_folders": install_folders,
        "git_rev": revision.read,
        "python": lambda: sys.executable,
        "torch_version": torch_version,
    }
    for language in GPU_LANGUAGES:
        names[language] = partial(is_requested, language)
        names[f"{language}_version"] = partial(version_of, language)
        names[f"{language}_root"] = partial(root_of, language)
        names[f"{language}_compiler"] = partial(path_of, language)
        names[f"{language}_id"] = partial(id_of, language)
    return names
