"""Asks clang's driver whether a compile for several archs can be done in parts, with the same result.

With -###, the driver prints the programs that it would run. A compile is divided only if its parts would run the same
programs as the whole, with the same arguments but for the names of the files between them.
"""

import os
import re
from collections.abc import Callable, Iterable, Sequence

from buildpy.graph.actions import HOST
from buildpy.toolchains.pieces import ID, OUTPUT, Division, Piece, renamed

ARCH = "--offload-arch="
_QUIET = "-Qunused-arguments"  # a part has no use for the flags of the others
_DEVICE = ("--cuda-device-only", "--no-gpu-bundle-output", _QUIET)
# The new driver of clang 22 makes bitcode for each arch, and clang-linker-wrapper makes the machine code.
_FORMS = ((), ("-emit-llvm",))
_JOINER = re.compile(r"(clang-offload-(bundler|packager)|llvm-offload-binary|clang-linker-wrapper)(-\d+)?").fullmatch
# What the driver may not give the host side when that is compiled alone: the device code, and before clang 20 the id.
_GPU_BINARY = "-fcuda-include-gpubinary"
_HANDED = (_GPU_BINARY, "-fembed-offload-object=", "-cuid=")
_OBJECT, _PART, _ID = "buildpy-object", "buildpy-part", "buildpy-id"

Ask = Callable[[Sequence[Sequence[str]]], list[tuple[bool, str]]]  # runs the compiler with each list of arguments


def arguments_of(side: str, flags: Sequence[str], whole: Sequence[str]) -> list[str]:
    """The compiler's arguments for one side, from those of the whole compile."""
    return [*(each for each in whole if side == HOST or not each.startswith(ARCH) or each == ARCH + side), *flags]


def divide(args: Sequence[str], archs: Sequence[str], ask: Ask) -> Division:
    def jobs_of(*commands: tuple[Sequence[str], str]) -> list["_Jobs"]:
        asked = [[*words, f"-cuid={_ID}", "-###", "-c", os.devnull, "-o", f"{name}.o"] for words, name in commands]
        return [_Jobs(printed if works else "") for works, printed in ask(asked)]

    (whole,) = jobs_of((args, _OBJECT))
    if not whole.by_output:
        return Division([], "the compiler does not list its steps for these flags")
    differs = Division([], "in parts, the compiler would not run the same steps for these flags")
    pieces: dict[str, Piece] = {}  # by their outputs in the whole compile
    for form in _FORMS:
        flags = [*_DEVICE, *form]
        (first,) = jobs_of((arguments_of(archs[0], flags, args), _PART))
        if whole.find(first):
            break
    else:
        return differs
    others = jobs_of(*((arguments_of(each, flags, args), _PART) for each in archs[1:]))
    for arch, jobs in zip(archs, (first, *others), strict=True):
        if not (output := whole.find(jobs)) or output in pieces:
            return differs
        pieces[output] = Piece(arch, flags, [f"-cuid={ID}"], [], os.path.splitext(output)[1])
    covered = whole.behind(pieces)
    for output, words in whole.by_output.items():
        if output in covered:
            continue
        inputs = whole.inputs_of(output)
        if not pieces.keys() >= set(inputs):
            return differs
        numbers, ending = {path: list(pieces).index(path) for path in inputs}, os.path.splitext(output)[1]
        names = {output: OUTPUT, _ID: ID, **{path: f"{{{number}}}" for path, number in numbers.items()}}
        if joiner := _JOINER(os.path.basename(words[0])):
            command = renamed(words, names)
            if any(_OBJECT in word for word in command):  # it would write another file, named for the object
                return differs
            pieces[output] = Piece("", [], command, [*numbers.values()], ending, "linker" not in joiner[0])
            continue
        # They do not go by -Xclang, which would stop sccache from caching the compile.
        handed = [each for word in _handed(words)[0] for each in ("-Xpreprocessor", word)]
        flags = ["--cuda-host-only", *([] if whole.warns_of_unused else [_QUIET])]
        (host,) = jobs_of(([*args, *flags, *handed], _OBJECT if output == whole.last else _PART))
        if len(host.by_output) != 1 or _handed(host.unnamed(host.last)) != _handed(whole.unnamed(output)):
            return differs
        pieces[output] = Piece(HOST, flags, renamed([f"-cuid={_ID}", *handed], names), [*numbers.values()], ending)
    return Division(list(pieces.values())) if list(pieces)[-1] == whole.last == f"{_OBJECT}.o" else differs


class _Jobs:
    """The commands that -### printed. There are none if one of them is not understood."""

    def __init__(self, printed: str) -> None:
        lines = re.findall(r'^ ".*', "" if re.search(r"^\S*: error:", printed, re.M) else printed, re.M)
        commands = [[re.sub(r"\\(.)", r"\1", it) for it in re.findall(r'"((?:\\.|[^"\\])*)"', line)] for line in lines]
        self.by_output = {_output_of(words): words for words in commands}
        if "" in self.by_output or len(self.by_output) < len(commands):
            self.by_output = {}
        self.last = next(reversed(self.by_output), "")
        self.warns_of_unused = "-Wunused-command-line-argument" in printed

    def inputs_of(self, output: str) -> list[str]:
        words = self.by_output[output]
        earlier = list(self.by_output)[: list(self.by_output).index(output)]
        return [path for path in earlier if any(path in word for word in words)]

    def behind(self, outputs: Iterable[str]) -> set[str]:
        """`outputs`, and all that they are made from."""
        return {path for output in outputs for path in (output, *self.behind(self.inputs_of(output)))}

    def unnamed(self, output: str) -> list[str]:
        """A command, without the name that -o gives. Any other use of that name may end up in the file."""
        words = self.by_output[output]
        return [OUTPUT if before == "-o" else word for before, word in zip(["", *words], words, strict=False)]

    def find(self, other: "_Jobs") -> str:
        """The output that is made here just as the last one is made there, if there is one."""
        if not other.last or other.behind([other.last]) != other.by_output.keys():
            return ""
        wanted = other._making(other.last)
        return next((output for output in self.by_output if self._making(output) == wanted), "")

    def _making(self, output: str) -> str:
        return repr(renamed(self.unnamed(output), {path: self._making(path) for path in self.inputs_of(output)}))


def _output_of(words: Sequence[str]) -> str:
    found = re.findall(r"\0(?:-o\0|-outputs?=)([^\0]+)", "\0".join(words))
    return found[0] if len(found) == 1 else ""


def _handed(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """Those of the host side's arguments that are in _HANDED, each once; and the others."""
    starts = {at for at, word in enumerate(words) if word.startswith(_HANDED)}
    places = starts | {at + 1 for at in starts if words[at] == _GPU_BINARY}
    ids = sorted({words[at] for at in places if words[at].startswith("-cuid=")})
    handed = [words[at] for at in sorted(places) if words[at] not in ids]
    return [*ids, *handed], [word for at, word in enumerate(words) if at not in places]
