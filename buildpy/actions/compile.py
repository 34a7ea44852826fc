"""Works out how each source is compiled, and has its toolchain make the action.

An object is named by its source and its command, so equal compiles in several targets are one action.
"""

import os
from collections.abc import Mapping, Sequence
from hashlib import blake2b
from itertools import filterfalse

from msgspec import Struct
from msgspec.structs import replace

from buildpy.actions.builder import Builder, BuildSettings
from buildpy.actions.usage import Usage
from buildpy.errors import Place, UserError, place_of
from buildpy.graph.actions import Artifact
from buildpy.graph.unit import Unit
from buildpy.plan import products
from buildpy.plan.model import File, Target
from buildpy.prepare.compilers import Compilers
from buildpy.prepare.folders import Folders
from buildpy.recipe.document import text_at
from buildpy.recipe.keys import FileKeys
from buildpy.store import salts
from buildpy.store.files import signature
from buildpy.store.layout import plain_name, relative
from buildpy.store.paths import Paths
from buildpy.toolchains import standards
from buildpy.toolchains.base import Prepared, Toolchain, is_ordinary
from buildpy.toolchains.common_flags import refuse_reserved
from buildpy.toolchains.file_kinds import ENDINGS
from buildpy.toolchains.languages import C
from buildpy.toolchains.ninja import odd_characters


class Object(Struct, frozen=True, gc=False):
    file: File
    artifact: Artifact


class Compiler:
    def __init__(
        self,
        builder: Builder,
        compilers: Compilers,
        settings: BuildSettings,
        paths: Paths,
        folders: Folders,
        macros: Mapping[Target, tuple[str, ...]],
    ) -> None:
        self._builder, self._compilers, self._settings, self._paths = builder, compilers, settings, paths
        self._folders, self._real, self._macros = folders, folders.real, macros
        self._prepared: dict[tuple[bytes, int | None], Prepared] = {}
        self._spelled: dict[str, str] = {}
        self._unusual: dict[str, Place] = {}  # those of them that a compiler or ninja may refuse

    def objects(self, target: Target, usage: Usage) -> list[Object]:
        made, paths = [], self._paths
        keys, language, archs, common, prepared = None, "", None, None, None
        for file in target.files:  # neighbours mostly have the same settings, which are then worked out once
            if common is None or file.keys is not keys:
                keys, common, prepared = file.keys, self._common(target, file.keys, usage), None
            if prepared is None or file.language != language or file.archs is not archs:
                language, archs = file.language, file.archs
                tool = self._compilers.need(language)
                prepared = self._prepare(tool, self._unit(tool, common, target, file, usage))
            source, start = paths(self._real(file.path)), f"{paths.out}obj/{plain_name(paths.below(file.path))}"
            own, output = prepared, _object_name(start, prepared, source)
            while output in self._settings.salts:
                salt = f"{salts.MACRO}={self._settings.salts[output]}"
                own = self._prepare(tool, replace(prepared.unit, defines=(*prepared.unit.defines, salt)))
                output = _object_name(start, own, source)
            made.append(Object(file, self._add(tool, own, file, source, output, target, usage)))
        return made

    def binaries(self, target: Target, usage: Usage) -> list[str]:
        """Files of device code: one for each source and arch, or with a `format` one for each source."""
        outputs, paths = [], self._paths
        for file in target.files:
            if not file.archs:
                cause = f"'{relative(file.path, paths.root)}' is not GPU code"
                raise UserError(cause, target.at, "set its `language`")
            tool, source = self._compilers.need(file.language), paths(self._real(file.path))
            unit = self._unit(tool, self._common(target, file.keys, usage), target, file, usage)
            for archs, path in products.device_files(target, file, paths.layout):
                if (output := paths(path)) in outputs:
                    stem = os.path.splitext(os.path.basename(file.path))[0]
                    raise UserError(f"two sources of '{target.name}' are named {stem}", target.at, "rename one")
                prepared = self._prepare(tool, replace(unit, archs=archs, binary=True, form=target.keys.format))
                outputs.append(self._add(tool, prepared, file, source, output, target, usage).path)
        return outputs

    def headers(self, target: Target, usage: Usage) -> list[str]:
        """An object for each header. As the main file, a header with `#pragma once` would get a warning."""
        stubs, paths = [], self._paths
        for file in target.files:
            stub = f"{paths.layout.gen_dir(target.name)}/{plain_name(paths.below(file.path))}.{ENDINGS[file.language]}"
            self._builder.files[stub] = b"typedef int buildpy_checks_a_header;\n"  # C forbids an empty file
            keys = replace(file.keys, force_includes=(*file.keys.force_includes, text_at(file.path, target.at)))
            stubs.append(replace(file, path=stub, keys=keys))
        return [each.artifact.path for each in self.objects(replace(target, files=stubs), usage)]

    def _add(
        self, tool: Toolchain, prepared: Prepared, file: File, source: str, output: str, target: Target, usage: Usage
    ) -> Artifact:
        if not is_ordinary(source):
            tool.check_source(source, target.at)
            self._builder.odd_characters.setdefault(tool.name, set()).update(odd_characters(source))
        size = (signature(file.path) or (0, 0))[1] if file.archs else 0
        action = tool.compile(prepared.flags, source, output, target.name, usage.after, size)
        return self._builder.add_compile(action).output

    def _common(self, target: Target, own: FileKeys, usage: Usage) -> Unit:
        """What the compiles of every language share."""
        used = usage.keys
        includes: tuple[str, ...] = own.include_dirs + used.include_dirs
        if target.embeds:
            includes += (self._paths.layout.gen_dir(target.name),)
        values = dict(used.defines + own.defines)
        defines = [name if value is None else f"{name}={value}" for name, value in values.items()]
        # Naming the default folder would move it ahead of the C++ library's, and break #include_next.
        system = [path for path in own.system_include_dirs + used.system_include_dirs if path != "/usr/include"]
        forced = used.force_includes + own.force_includes
        return Unit(
            language="",
            build_type=self._settings.build_type,
            defines=(*defines, *self._macros.get(target, ())),
            include_dirs=self._spell(includes, target.at, are_own=True),
            system_include_dirs=self._spell(system, target.at) if system else (),
            force_includes=self._spell(forced, target.at) if forced else (),
            host_flags=used.host_flags + own.host_flags,
            pic=own.pic,
            rdc=own.rdc or own.lto,
            lto=own.lto,
            visibility=own.visibility,
            memory=own.memory,
        )

    def _unit(self, tool: Toolchain, common: Unit, target: Target, file: File, usage: Usage) -> Unit:
        own, used, language = file.keys, usage.keys, file.language
        given = self._settings.flags.get(language, ())
        weak_flags: Sequence[str] = ()
        flags: Sequence[str] = (*given, *used.flags_for(language), *own.flags_for(language))
        if flags:
            refuse_reserved(flags)
        # As in CMake, a build type that was asked for wins over the -O2 that distributions put in CXXFLAGS.
        if given and self._settings.build_type_was_asked and not file.archs:
            weak_flags, flags = given, flags[len(given) :]
        default = (weak_flags and standards.named_in(weak_flags)) or tool.default_std
        std = standards.choose(language == C.name, own.std, used.std + target.public.std, default)
        if std and (nearest := tool.standard_for(std)) != std:
            what = f"{tool.LANGUAGE.title} {tool.version} has no {std}, so its sources are compiled as {nearest}"
            self._builder.notes[what], std = None, nearest
        return replace(common, language=language, archs=file.archs, std=std, flags=flags, weak_flags=weak_flags)

    def _spell(self, paths: Sequence[str], at: Place, *, are_own: bool = False) -> tuple[str, ...]:
        known = self._spelled
        for path in filterfalse(known.__contains__, paths):
            if are_own:
                self._folders.include_folder(path)
            spelled = known[path] = self._paths(self._real(path))
            if not is_ordinary(spelled):
                self._unusual[spelled] = place_of(path) or at
        return tuple(dict.fromkeys(map(known.__getitem__, paths)))

    def _prepare(self, tool: Toolchain, unit: Unit) -> Prepared:
        new = tool.prepare(unit, self._paths, self._settings.memory)
        prepared = self._prepared.setdefault((new.digest, unit.memory), new)
        if prepared is new:
            self._builder.prepared[new.flags] = new
            for path in (*unit.include_dirs, *unit.system_include_dirs, *unit.force_includes) if self._unusual else ():
                if path in self._unusual:
                    tool.check_path(path, self._unusual[path])
                    self._builder.odd_characters.setdefault(tool.name, set()).update(odd_characters(path))
            if new.response_file:
                self._builder.files.update([new.response_file])
        return prepared


def _object_name(start: str, prepared: Prepared, source: str) -> str:
    return f"{start}.{blake2b(prepared.digest + source.encode(errors='surrogateescape'), digest_size=6).hexdigest()}.o"
