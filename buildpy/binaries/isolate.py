"""Gives an object its own copy of each inline or template function that launches its kernels, directly or by calls.

A linker keeps one copy of such a function for the whole program. That copy launches the kernel of the object that it
came from, which may have been compiled for other archs.
"""

import re
from collections.abc import Sequence
from functools import cache
from zlib import crc32

import msgspec
from msgspec.structs import replace

from buildpy.binaries import elf
from buildpy.binaries.demangle import base_name, readable
from buildpy.binaries.elf import Elf
from buildpy.binaries.kernel_users import KernelUsers, may_be_shared
from buildpy.binaries.statics import verdicts
from buildpy.binaries.statics.symbols import shared_variables
from buildpy.builddir import files
from buildpy.builddir.mixed_archs import ISOLATED, ON_HOST, Launchers
from buildpy.gpu.arch import parse_arch


def isolate(
    data: bytes,
    registration: str,
    archs: str,
    variant: int,
    macros: str,
    output: str,
    report: str,
    sources: verdicts.Sources,
    *,
    is_checked: bool,
) -> None:
    """Write an isolated copy of an object, and a report of its symbols.

    `registration` is the prefix of the runtime's functions that register kernels. Objects with equal `archs`, `variant`
    and `macros` get equal names, and so share all that they would in a plain link. Every project numbers its variants
    alike, so it takes `macros`, a digest, to keep those of two packages apart.
    """
    if not has_machine_code(data):
        files.write(output, data)
        files.write(report, msgspec.json.encode(Launchers()))
        return
    users = KernelUsers(Elf(data), registration)
    parts, sources = shared_variables(users), cache(sources)
    listed = [] if archs == ON_HOST else list(map(parse_arch, archs.split(",")))
    purpose = verdicts.Purpose(listed, bool(variant), is_checked)
    judged = verdicts.judge(users, parts, sources, purpose) if listed else verdicts.Found()
    tied = judged.tied
    variables = {part for name, verdict in tied.items() if verdict.is_copied and (part := parts.get(name))}
    hidden = users.names(filter(None, parts.values()))
    users.include_users_of(variables)
    own = users.functions | variables | (users.inline_code() if variant else set())
    if variant:
        judged.made_by |= verdicts.of_what_variants_share(
            users, users.names(own), sources(users.file), on_host=not listed
        )
    numbers = sorted(number for part in own for number in users.named[part])
    groups = {part[0]: min(users.named[part]) for part in own}
    suffix = ISOLATED + str(crc32((f"{archs} {variant} {macros}" if variant else archs).encode()))
    # No link checks modules that are loaded apart, so these must not be one for the whole process.
    apart = (part for name, it in tied.items() if it.kernels and not it.is_only_read and (part := parts.get(name)))
    file = users.file.with_weak(number for part in apart for number in users.named[part]) if tied else users.file
    kernels, registered = users.names(users.functions & users.registered), users.registered_names()
    unsplit = [it for it in sorted(judged.relied_on & kernels.keys()) if not _is_for_others(it, sources(users.file))]
    files.write(
        output, file.with_aliases(numbers, suffix, groups, users.references.tables, unsplit) if own else file.data
    )
    found = Launchers(
        functions=users.names(users.functions),
        kernels=kernels,
        held=[each for each in registered if may_be_shared(each)],
        private=[each for each in registered if not may_be_shared(each)],
        ordinary=users.names(users.ordinary),
        called_within=list(
            users.names(part for part in users.ordinary if set(users.users_of[part]) & users.references.named - {part})
        ),
        data=users.names(users.data),
        device_variables=users.names(part for part in users.device_linked if users.users_of[part]),
        set_up=judged.set_up,
        relying=sorted(judged.relying),
        statics={name: replace(verdict, is_hidden=hidden.get(name, False)) for name, verdict in tied.items()},
        helpers=judged.helpers,
        takers=judged.takers,
        made_by=judged.made_by,
        unsplit=unsplit,
        suffix=suffix,
        registration=registration,
    )
    files.write(report, msgspec.json.encode(found))


def _is_for_others(kernel: str, sources: Sequence[verdicts.Source]) -> bool:
    """Other objects launch an explicit instantiation by its plain name, and have no copy."""
    found = re.compile(rf"\btemplate\s+(?!<)[^;{{]*\b{re.escape(base_name(readable(kernel)))}\b").search
    return any(found(each.preprocessed()) for each in sources)


def has_machine_code(data: bytes) -> bool:
    """False for an object of link-time optimization. One may have such code too, but the link would not use that."""
    return data.startswith(elf.MAGIC) and not any(each.startswith(".gnu.lto_") for each in Elf(data).section_names())
