"""Makes the compile actions: merges each source's settings into a `Unit`, and has its toolchain spell the command.

An object is named by its source and its command, so equal compiles in several targets are one action.
"""

import os
import re
from collections.abc import Mapping, Sequence
from hashlib import blake2b
from itertools import filterfalse

from msgspec import Struct
from msgspec.json import encode
from msgspec.structs import replace

from buildpy.actions import include_stubs, unity
from buildpy.actions.builder import Builder, BuildSettings
from buildpy.actions.precompiled import Precompiler
from buildpy.actions.usage import Usage
from buildpy.builddir import batches
from buildpy.builddir.layout import plain_name, relative
from buildpy.builddir.paths import Paths
from buildpy.errors import Place, UserError, place_of, some
from buildpy.graph.actions import BATCH, Artifact, Compile, Flags
from buildpy.graph.unit import NO_FLAGS, Unit
from buildpy.ninja.program import special_characters
from buildpy.plan import products
from buildpy.plan.model import File, Target
from buildpy.recipe.document import text_at
from buildpy.recipe.keys import FileKeys
from buildpy.settings.compilers import Compilers
from buildpy.staleness.watcher import step_name
from buildpy.toolchains import common_flags, standards
from buildpy.toolchains.base import PreparedCompile, Toolchain, is_plain_path
from buildpy.toolchains.file_kinds import ENDINGS, assembly_dialect, is_for_c
from buildpy.toolchains.host.compiler import Host
from buildpy.toolchains.languages import ASSEMBLY, C

BATCH_MEMORY = 2  # a batch's memory, as a multiple of one source's, until it is measured


class Object(Struct, frozen=True, gc=False):
    file: File
    artifact: Artifact


class CompileConfig(Struct, frozen=True, gc=False):
    """The toolchain and command line that some of a target's sources share."""

    tool: Toolchain
    prepared: PreparedCompile


class Compiler:
    def __init__(
        self,
        builder: Builder,
        compilers: Compilers,
        settings: BuildSettings,
        paths: Paths,
        batcher: unity.Batcher,
        macros: Mapping[Target, tuple[str, ...]],
    ) -> None:
        self._builder, self._compilers, self._settings, self._paths = builder, compilers, settings, paths
        self._macros = macros
        self._prepared: dict[tuple[bytes, int | None], PreparedCompile] = {}
        self._batcher, self._batch_flags = batcher, dict[Flags, Flags]()
        self._precompiler = Precompiler(builder, paths)
        self._kept: dict[tuple[str, str], str] = {}  # the output that keeps files, by their folder and stem
        self._standards: dict[tuple[str, Sequence[str], Sequence[str], Sequence[str]], str | None] = {}
        self._spelled: dict[str, str] = {}
        self._unusual: dict[str, Place] = {}  # spelled paths that a compiler or ninja may refuse

    def objects(self, target: Target, usage: Usage) -> list[Object]:
        made: dict[str, Object] = {}  # by the path of the first source in each
        alike: dict[tuple[Flags, int], dict[str, File]] = {}  # by source, for each size of batch
        configs: dict[Flags, CompileConfig] = {}
        keys, language, archs, common, config, size = None, "", None, None, None, 0
        for file in target.files:  # neighbours mostly have the same settings, which are then worked out once
            if common is None or file.keys is not keys:
                keys, common, config = file.keys, self._common(target, file.keys, usage), None
                size = 0 if target.kind.only_compiles else self._batcher.size(keys)
            if config is None or file.language != language or file.archs is not archs:
                language, archs, config = file.language, file.archs, self._config(common, target, file, usage)
            source = self._paths(file.path)
            # A profile is named for its object, which must then be the same in every build.
            if size and '"' not in source and not config.prepared.is_profiled:
                configs[config.prepared.flags] = config
                alike.setdefault((config.prepared.flags, size), {})[source] = file
            else:
                made[file.path] = self._alone(config, file, source, target, usage)
        places = {file.path: place for place, file in enumerate(target.files)} if alike else {}
        for (flags, size), files in alike.items():
            alone = {
                source: self._name(configs[flags].prepared, file.path, source, target) for source, file in files.items()
            }
            order = {source: places[file.path] for source, file in files.items()}
            for first, *others in self._batcher.divide(target, flags, size, alone, order):
                if others:
                    new = self._batch(configs[flags], {each: files[each] for each in (first, *others)}, target, usage)
                else:
                    new = self._alone(configs[flags], files[first], first, target, usage)
                    self._builder.batching[target.name, new.file.path] = self._batcher.why_alone(first)
                made[new.file.path] = new
        return [made[file.path] for file in target.files if file.path in made] if alike else list(made.values())

    def _config(self, common: Unit, target: Target, file: File, usage: Usage) -> CompileConfig:
        tool = self._compilers.need(file.language)
        unit, headers = self._unit(tool, common, target, file, usage), list[str]()
        is_omitted = target.kind.checks_headers or self._settings.omits_precompiled
        if file.keys.precompiled_headers and isinstance(tool, Host) and not is_omitted:
            headers = list(unit.force_includes)
            for each in file.keys.precompiled_headers:
                if file.language != C.name or is_for_c(each):
                    headers += [each] if each.startswith("<") else self._spell([each], target.at)
            unit = replace(unit, force_includes=tuple(each.strip("<>") for each in headers))
            as_text = target.kind.only_compiles or not self._settings.precompiles
            headers = [] if as_text or len(headers) == len(common.force_includes) else headers
        prepared = self._prepare(tool, unit)
        if headers and isinstance(tool, Host):
            prepared = self._precompiler.use(tool, prepared, headers, target.name, usage.after, self._prepare)
        return CompileConfig(tool, prepared)

    def _name(self, prepared: PreparedCompile, path: str, source: str, target: Target) -> str:
        """An object's path.

        With profile flags it leaves out the command's hash, as a profile is named for its object.
        """
        config = target.name.encode() if prepared.is_profiled else prepared.digest
        tag = blake2b(config + source.encode(errors="surrogateescape"), digest_size=6).hexdigest()
        stem = f"{self._paths.out}obj/{plain_name(self._paths.below(path))}.{tag}"
        # The files that a compiler keeps are named for the source, so each compile gets a folder for them.
        return f"{stem}/{os.path.basename(stem)}.o" if prepared.keeps_files else f"{stem}.o"

    def _alone(self, config: CompileConfig, file: File, source: str, target: Target, usage: Usage) -> Object:
        output = self._name(config.prepared, file.path, source, target)
        return Object(file, self._add(self._action(config.tool, config.prepared, file, source, output, target, usage)))

    def _batch(self, config: CompileConfig, files: Mapping[str, File], target: Target, usage: Usage) -> Object:
        paths, first = self._paths, next(iter(files.values()))
        text = include_stubs.batch_text(files, paths)
        stem = plain_name(os.path.splitext(os.path.basename(first.path))[0])[:60]
        name = f"{stem}+{len(files) - 1}-{blake2b(text, digest_size=4).hexdigest()}.{ENDINGS[first.language]}"
        stub = paths.state(f"{batches.STUBS}/{name}")
        self._builder.files[paths.absolute(stub)] = text
        prepared, output = (
            config.prepared,
            self._name(config.prepared, f"{paths.layout.out}/_unity/{name}", stub, target),
        )
        job = batches.Job(
            sources=list(files),
            stub=stub,
            way_back=include_stubs.way_back(paths),
            language=first.language,
            command=[*config.tool.direct(paths), *prepared.flags.args],
            batch_flags=include_stubs.batch_flags(config.tool, paths),
        )
        job_path = paths.layout.state(batches.job_name(step_name(output)))
        self._builder.files[job_path] = encode(job, enc_hook=str.__str__)
        parts = [self._action(config.tool, prepared, file, each, output, target, usage) for each, file in files.items()]
        if (own := prepared.flags) not in self._batch_flags:
            flags = self._batch_flags[own] = replace(own, rule=own.rule + BATCH, memory=own.memory * BATCH_MEMORY)
            self._builder.prepared[flags] = prepared
        named = some([os.path.basename(each) for each in files], unity.MAX_BATCH)
        self._builder.batching |= {(target.name, each.path): f"is in the batch of {named}" for each in files.values()}
        whole = replace(parts[0], source=stub, flags=self._batch_flags[own], members=tuple(files))
        return Object(first, self._add(replace(whole, seconds=sum(each.seconds for each in parts))))

    def binaries(self, target: Target, usage: Usage) -> list[str]:
        """Files of device code: one for each source and arch, or with a `format` one for each source."""
        outputs, paths = [], self._paths
        for file in target.files:
            if not file.archs:
                cause = f"'{relative(file.path, paths.root)}' is not GPU code"
                raise UserError(cause, target.at, "set its `language`")
            tool, source = self._compilers.need(file.language), paths(file.path)
            unit = self._unit(tool, self._common(target, file.keys, usage), target, file, usage)
            for archs, path in products.device_files(target, file, paths.layout):
                if (output := paths(path)) in outputs:
                    stem = os.path.splitext(os.path.basename(file.path))[0]
                    raise UserError(f"two sources of '{target.name}' are named {stem}", target.at, "rename one")
                prepared = self._prepare(tool, replace(unit, archs=archs, binary=True, form=target.keys.format))
                outputs.append(self._add(self._action(tool, prepared, file, source, output, target, usage)).path)
        return outputs

    def headers(self, target: Target, usage: Usage) -> list[str]:
        """Compile each header through an empty source.

        As the main file, one with `#pragma once` would get a warning.
        """
        stubs, paths = [], self._paths
        for file in target.files:
            stub = f"{paths.layout.gen_dir(target.name)}/{plain_name(paths.below(file.path))}.{ENDINGS[file.language]}"
            self._builder.files[stub] = b"typedef int buildpy_checks_a_header;\n"  # C forbids an empty file
            keys = replace(file.keys, force_includes=(*file.keys.force_includes, text_at(file.path, target.at)))
            stubs.append(replace(file, path=stub, keys=keys))
        return [each.artifact.path for each in self.objects(replace(target, files=stubs), usage)]

    def _action(
        self,
        tool: Toolchain,
        prepared: PreparedCompile,
        file: File,
        source: str,
        output: str,
        target: Target,
        usage: Usage,
    ) -> Compile:
        if not is_plain_path(source):
            tool.check_source(source, target.at)
            self._builder.special_characters.setdefault(tool.name, set()).update(special_characters(source))
        if prepared.keeps_files:
            self._claim_kept_files(prepared, source, output, target)
        return tool.compile(prepared.flags, source, output, target.name, usage.after)

    def _claim_kept_files(self, prepared: PreparedCompile, source: str, output: str, target: Target) -> None:
        """Refuse two compiles that would write, and read back, files of the same names in one folder."""
        folder = common_flags.folder_for_kept_files(prepared.unit.user_flags) or os.path.dirname(output)
        stem = os.path.splitext(os.path.basename(source))[0]
        if self._kept.setdefault((os.path.normpath(folder), stem), output) != output:
            cause = (
                f"two compiles of a source named {stem} would keep their temporary files in {folder}, and mix them up"
            )
            raise UserError(cause, target.at, "leave out --keep-dir, and each keeps them beside its object")

    def _add(self, action: Compile) -> Artifact:
        return self._builder.add_compile(action).output

    def _common(self, target: Target, own: FileKeys, usage: Usage) -> Unit:
        """The settings that all languages share."""
        used = usage.keys
        includes: tuple[str, ...] = own.include_dirs + used.include_dirs
        if target.embeds:
            includes += (self._paths.layout.gen_dir(target.name),)
        values = usage.macros(target, own.defines)
        defines = [name if value is None else f"{name}={value}" for name, value in values.items()]
        # Naming the default folder would move it ahead of the C++ library's, and break #include_next.
        system = [path for path in own.system_include_dirs + used.system_include_dirs if path != "/usr/include"]
        forced, host_flags = used.force_includes + own.force_includes, used.host_flags + own.host_flags
        if self._settings.is_for_wheel:  # torch's headers put __FILE__ into their messages
            sites = {
                found[0] for path in self._spell(system, target.at) if (found := re.match(r"/[^=]*-packages/", path))
            }
            host_flags += tuple(text_at(f"-fmacro-prefix-map={each}=", target.at) for each in sorted(sites))
        return Unit(
            language="",
            build_type=self._settings.build_type,
            defines=(*defines, *self._macros.get(target, ())),
            include_dirs=self._spell(includes, target.at),
            system_include_dirs=self._spell(system, target.at) if system else (),
            force_includes=self._spell(forced, target.at) if forced else (),
            host_flags=host_flags,
            pic=own.pic,
            rdc=own.rdc or own.lto,
            lto=own.lto,
            visibility=own.visibility,
            memory=own.memory,
        )

    def _unit(self, tool: Toolchain, common: Unit, target: Target, file: File, usage: Usage) -> Unit:
        own, used, language = file.keys, usage.keys, file.language
        given = self._settings.flags.get(language, ())
        # As in CMake, CMAKE_CXX_FLAGS_RELEASE and its kin take the place of the build type's usual flags.
        for_type = self._settings.flags.get(f"{language}_{self._settings.build_type}")
        build_type = common.build_type if for_type is None else NO_FLAGS
        if language == C.name and ASSEMBLY in self._settings.flags and assembly_dialect(file.path):
            given = (*given, *self._settings.flags[ASSEMBLY])
        for_type, written = for_type or (), (*used.flags_for(language), *own.flags_for(language))
        if given or for_type or written:
            common_flags.refuse_reserved((*given, *for_type, *written))
        if (
            question := (language, own.std, used.std + _own_minimum(target), (*given, *for_type))
        ) not in self._standards:
            self._standards[question] = self._standard(tool, *question)
        unit = replace(
            common, language=language, build_type=build_type, archs=file.archs, std=self._standards[question]
        )
        if given or for_type:
            given, for_type = (common_flags.giving_way(each, unit) for each in (given, for_type))
        # As in CMake, a build type that was asked for wins over the -O2 that distributions put in CXXFLAGS.
        if given and self._settings.build_type_was_asked and not file.archs:
            return replace(unit, weak_flags=tuple(given), flags=(*for_type, *written))
        return replace(unit, flags=(*given, *for_type, *written))

    def _standard(
        self, tool: Toolchain, language: str, own: Sequence[str], least: Sequence[str], given: Sequence[str]
    ) -> str | None:
        named, asked = standards.named_in(given), self._settings.standards.get(language)
        std = standards.choose(language == C.name, (asked, *own) if asked else own, least, tool.default_std, named)
        if std and named and standards.year(named) != standards.year(std):
            self._builder.notes[f"the -std among the flags gives way where a recipe asks for {std}"] = None
        if std and (nearest := tool.standard_for(std)) != std:
            what = f"{tool.LANGUAGE.title} {tool.version} has no {std}, so its sources are compiled as {nearest}"
            self._builder.notes[what], std = None, nearest
        return std

    def _spell(self, paths: Sequence[str], at: Place) -> tuple[str, ...]:
        known = self._spelled
        for path in filterfalse(known.__contains__, paths):
            spelled = known[path] = self._paths(path)
            if not is_plain_path(spelled):
                self._unusual[spelled] = place_of(path) or at
        return tuple(dict.fromkeys(map(known.__getitem__, paths)))

    def _prepare(self, tool: Toolchain, unit: Unit) -> PreparedCompile:
        new = tool.prepare(unit, self._paths, self._settings.memory)
        prepared = self._prepared.setdefault((new.digest, unit.memory), new)
        if prepared is new:
            self._builder.prepared[new.flags] = new
            for path in (*unit.include_dirs, *unit.system_include_dirs, *unit.force_includes) if self._unusual else ():
                if path in self._unusual:
                    tool.check_path(path, self._unusual[path])
                    self._builder.special_characters.setdefault(tool.name, set()).update(special_characters(path))
            if new.response_file:
                self._builder.files.update([new.response_file])
        return prepared


def _own_minimum(target: Target) -> tuple[str, ...]:
    """The public standards that apply to the target itself. Those under `interface` are for its users alone."""
    if not target.keys.interface:
        return target.public.std
    return tuple(std for block in target.keys.public for std in block.resolve(target.names).get("std", ()))
