"""How many threads of a kernel fit on a GPU, given the registers and the shared memory that it needs."""

from typing import NamedTuple

from buildpy.gpu.arch import AMD_GENERIC, Arch, Nvidia

MAX_BLOCK = 1024
USUAL_BLOCK = 256  # stands in for the size of a block where the kernel states no bound


class _Unit(NamedTuple):
    """A multiprocessor, or a compute unit."""

    parts: int  # each has its own registers
    registers: int  # for each lane of a part
    step: int  # they are handed out in multiples of this
    warps: int  # on one part, at most
    shared: int  # bytes
    reserved: int = 0  # bytes of shared memory for each block


def usual_lanes(arch: Arch) -> int:
    """The threads in a warp."""
    return 64 if str(arch).startswith(("gfx8", "gfx9")) else 32


def _unit(arch: Arch, lanes: int) -> _Unit:
    if isinstance(arch, Nvidia):
        number = arch.number
        warps = 8 if number == 75 else 16 if number <= 80 or number in (90, 100, 103) else 12
        kilobytes = {70: 96, 72: 96, 80: 164, 87: 164}.get(number, 64 if number < 80 else 100)
        kilobytes = 228 if 90 <= number < 120 else kilobytes
        return _Unit(4, 512, 8, warps, kilobytes << 10, 1024 if number >= 80 else 0)
    name = AMD_GENERIC.get(arch.processor, (arch.processor,))[-1][3:]
    if len(name) == 3:
        shared = (160 if arch.processor == "gfx950" else 64) << 10
        return _Unit(4, 512, 8, 8, shared) if name == "90a" or name >= "940" else _Unit(4, 256, 4, 10, shared)
    is_large = name in ("1100", "1101", "1151") or name.startswith("120")
    registers, step = (1536, 24) if is_large else (1024, 8 if name < "1030" else 16)
    return _Unit(4, registers * 32 // lanes, step * 32 // lanes, 20 if name < "1030" else 16, 128 << 10)


def _by_registers(unit: _Unit, registers: int) -> int:
    return unit.parts * min(unit.warps, unit.registers // (-(-max(registers, 1) // unit.step) * unit.step))


def largest_block(arch: Arch, registers: int, lanes: int) -> int:
    """`lanes` is the number of threads in a warp."""
    return min(MAX_BLOCK, _by_registers(_unit(arch, lanes), registers) * lanes)


def warps(arch: Arch, registers: int, shared: int, lanes: int, bound: int) -> int:
    """The warps that one unit can hold. `bound` is the kernel's own limit on a block, or 0."""
    unit = _unit(arch, lanes)
    fitting, in_block = _by_registers(unit, registers), -(-(bound or USUAL_BLOCK) // lanes)
    fitting -= fitting % in_block if bound else 0
    return min(fitting, unit.shared // (shared + unit.reserved) * in_block) if shared else fitting
