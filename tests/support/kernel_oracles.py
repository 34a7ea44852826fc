"""What the compilers and their own tools say of kernels, to hold `buildpy kernels` and `asm` against."""

import json
import re
import subprocess

from machine import need


def figures(project, *args):
    """The kernels that `buildpy kernels --json` prints. Nothing else may be on standard output."""
    process = project.start("buildpy", "kernels", "--json", *args, stderr=subprocess.PIPE)
    printed, errors = process.communicate()
    assert process.returncode == 0, errors
    return json.loads(printed)["kernels"]


def as_ptxas_says(kernels):
    keys = ("registers", "stack_bytes", "spill_bytes", "refill_bytes", "shared_bytes")
    return {(each["symbol"], each["arch"]): tuple(each.get(key, 0) for key in keys) for each in kernels}


def of_ptxas(printed):
    """From the output of a compile with `-Xptxas -v`."""
    found = {}
    for symbol, arch, text in re.findall(r"entry function '(\S+)' for 'sm_(\w+)'\n(.*?Used [^\n]*)", printed, re.S):
        words = ("registers", "bytes stack frame", "bytes spill stores", "bytes spill loads", "bytes smem")
        found[symbol, arch] = tuple(int([*re.findall(rf"(\d+) {each}", text), 0][0]) for each in words)
    return found


def as_clang_says(kernels):
    keys = ("registers", "scalar_registers", "stack_bytes", "spill_bytes", "scalar_spills", "shared_bytes")
    return {each["symbol"]: tuple(each[key] for key in keys) for each in kernels}


def of_clang(printed):
    """From the output of a compile for gfx90a with `-Rpass-analysis=kernel-resource-usage`."""
    found = {}
    for text in printed.split("Function Name: ")[1:]:
        said = {
            name: int(value)
            for name, value in re.findall(r"remark: +(?:Total)?([A-Za-z ]+?)(?: \[.*?\])?: (\d+)", text)
        }
        # The accumulators follow the other registers, from a multiple of four.
        registers = -(-said["VGPRs"] // 4) * 4 + said["AGPRs"] if said["AGPRs"] else said["VGPRs"]
        spills = 4 * said["VGPRs Spill"], said["SGPRs Spill"]
        found[text.split()[0]] = (registers, said["SGPRs"], said["ScratchSize"], *spills, said.get("LDS Size"))
    return found


def _operations(lines):
    """The targets of branches are left out, as one tool gives labels and another addresses."""
    found = [" ".join(line.split()) for line in lines]
    return sorted(
        re.sub(r"\b(BRA|BSSY|CALL|RET|WARPSYNC|LEPC|BRX|s_c?branch)(\S*) .*", r"\1\2", each) for each in found
    )


def shown(listing):
    return _operations(re.findall(r"^ +[0-9a-f]+  (.*?)(?:  //.*)?$", listing, re.M))


def sass_of(path, arch):
    folder = need("nvdisasm").rpartition("/")[0]
    command = [need("cuobjdump"), "-sass", "-arch", f"sm_{arch}", path]
    text = subprocess.run(command, env={"PATH": folder}, capture_output=True, text=True, check=True).stdout
    return _operations(re.findall(r"^ +/\*[0-9a-f]{4,}\*/ +(.*?) ?;", text, re.M))


def isa_of(path, folder):
    """An object for one arch holds one code object, which is the second ELF file in it."""
    data = path.read_bytes()
    (folder / "code.hsaco").write_bytes(data[data.index(b"\x7fELF", 1) :])
    command = [need("llvm-objdump-19"), "-d", folder / "code.hsaco"]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return _operations(re.findall(r"^\t(.+?)\s*//", text, re.M))
