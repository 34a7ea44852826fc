"""Turns device code into a listing for each function: SASS, PTX or AMD's ISA, with the source line of each part."""

import os
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from buildpy.binaries.images import toolkit_program
from buildpy.builddir import files, owned
from buildpy.errors import UserError
from buildpy.gpu.arch import Arch, Nvidia


class Line(NamedTuple):
    text: str  # an instruction, or a label with its colon
    address: str = ""
    origin: tuple[str, int] | None = None  # a file and a line
    note: str = ""


Listings = dict[str, list[Line]]  # by symbol
LABEL = re.compile(r"\.L_x?_?\d+|\$L__\w+|\bL\d+\b")
_SASS = re.compile(
    r'^\t\.section\t\.text\.([^,]+),|^\t//## File "(.*?)", line (\d+)|^ +/\*([0-9a-f]+)\*/ +(.*?) ?;|^([.$][^\s:]+:)$',
    re.M,
)
_ISA = re.compile(r"^[0-9a-f]* ?<(.+)>:$|^; (.+):(\d+)$|^\t(.+?)\s*// 0*([0-9A-F]+):", re.M)
_PTX_FUNCTION = re.compile(r"^(?:\.\w+ )*\.(?:entry|func)\s+(?:\([^)]*\)\s*)?([\w$]+)[^{;]*\{\n(.*?)^\}", re.M | re.S)


def disassembler(arch: Arch, near: Iterable[str]) -> str:
    """The program that lists an arch's machine code. `near` are the compiler's files."""
    name = "nvdisasm" if isinstance(arch, Nvidia) else "llvm-objdump"
    if found := toolkit_program(name, near):
        return found
    if isinstance(arch, Nvidia):
        hint = "run `pip install nvidia-cuda-nvdisasm`, or install the toolkit's; --ptx works without it"
        raise UserError("nvdisasm, which cuobjdump too needs to show SASS, was not found", hint=hint)
    raise UserError(f"{name}, which shows AMD's code, was not found", hint="install the compiler's own llvm tools")


def of_machine_code(image: bytes, arch: Arch, program: str) -> Listings:
    flags = ["-c", "-g"] if isinstance(arch, Nvidia) else ["-d", "-l", "--symbolize-operands"]
    with owned.scratch() as work:
        files.write(f"{work}/image", image)
        done = subprocess.run([program, *flags, f"{work}/image"], capture_output=True, errors="replace")
    if done.returncode:
        cause = f"{program} cannot read the code for {arch}: {done.stderr.strip()[-500:]}"
        raise UserError(cause, hint="install the one that comes with the compiler")
    found: Listings = defaultdict(list)
    symbol, origin = "", None
    if isinstance(arch, Nvidia):
        rows = _SASS.findall(done.stdout)
    else:
        rows = [
            ("", "", "", "", "", f"{name}:") if LABEL.fullmatch(name) else (name, path, line, at.lower(), text, "")
            for name, path, line, text, at in _ISA.findall(done.stdout)
        ]
    for name, path, line, address, instruction, label in rows:
        if name:
            symbol, origin = name, None
        elif path:
            origin = path, int(line)
        elif not label.startswith(".text."):
            text, is_noted, note = " ".join(instruction.split()).partition(' (*"')  # as in (*"SpillRefill"*)
            found[symbol].append(Line(label or text, address, origin, note[:-3] if is_noted else ""))
    return {symbol: lines for symbol, lines in found.items() if symbol != ".text"}  # padding


def of_ptx(text: str) -> Listings:
    paths = {number: os.path.join(folder, name) for number, folder, name in _files_of(text)}
    found: Listings = {}
    for symbol, body in _PTX_FUNCTION.findall(text):
        lines, origin = found.setdefault(symbol, []), None
        for line in filter(None, (" ".join(each.partition("//")[0].split()) for each in body.splitlines())):
            if place := re.match(r"\.loc (\d+) (\d+)", line):
                origin = paths.get(place[1], ""), int(place[2])
            elif not re.fullmatch(r"\$L__(tmp|func_\w+?)\d+:", line):  # these come with the line numbers
                lines.append(Line(line, "", origin))
    return found


def _files_of(ptx: str) -> list[tuple[str, str, str]]:
    return re.findall(r'^\s*\.file\s+(\d+)\s+(?:"([^"]*)"\s+)?"([^"]*)"', ptx, re.M)
