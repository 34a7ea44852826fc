"""Decides which static variables belong with an object's own kernels.

`static bool once` around the set-up of a kernel, or a stored pointer to one, must exist once for each object. The
static of a singleton must stay one for the program. Inlining mixes both into one function, so they are told apart in a
second object, compiled without it.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable

from buildpy.binaries import elf
from buildpy.binaries.demangle import readable
from buildpy.binaries.kernel_users import KernelUsers
from buildpy.binaries.references import WHOLE, Part

_LOCAL, _GUARD = "_ZZ", "_ZGV"  # how the names start of a function's static, and of the flag that it is initialized
# Not a program's own variables: the compiler's, the standard library's, and Thrust's and CUB's, which name the archs.
_is_foreign = re.compile(r"_ZT|DW\.ref|_Z(GV)?Z*NK?St|.*_SM_[0-9]").match


def sort_out(users: KernelUsers, without_inlining: Callable[[], KernelUsers]) -> tuple[set[Part], set[Part]]:
    """The variables to copy for each object, and those that two objects must not share, but that cannot be copied."""
    doubtful = {name: part for part in _variables(users) for name in users.names([part]) if not _is_foreign(name)}
    if not doubtful:
        return set(), set()
    own, shared = _judge(without_inlining())
    copied = {part for name, part in doubtful.items() if name.replace(_GUARD, "_Z", 1) in own}
    return copied, {part for name, part in doubtful.items() if name in shared} - copied


def _variables(users: KernelUsers) -> set[Part]:
    """The variables that other objects may define too, and that code on the way to a kernel uses."""
    used = {part for user in users.leading for part in users.references.uses.get(user, ())}
    return {part for part in used - users.registered if part[1] == WHOLE and users.is_writable(part)}


def _judge(users: KernelUsers) -> tuple[set[str], set[str]]:
    references, handlers = users.references, _handlers(users)
    has_device_variables = any(users.is_writable(part) for part in users.registered)
    functions = {_plain(users.file.name_at(each.name)) for each in users.file.symbols if each.type == elf.FUNCTION}
    used_by = defaultdict(set)
    for user in users.leading:
        for part in references.uses.get(user, ()):
            used_by[part].add(user)
    sizes = {
        users.file.name_at(each.name): each.size for part in _variables(users) for each in users.named[part].values()
    }
    own, shared = set(), set()
    for part in _variables(users):
        for name in users.names([part]):
            # A kernel that is launched only once may fill a device variable, which each object has its own of.
            is_flag = sizes[name] == 1 or _GUARD + name.removeprefix("_Z") in sizes
            if used_by[part].isdisjoint(handlers) and not (is_flag and has_device_variables):
                continue
            if not name.startswith(_LOCAL):
                shared |= {name} if "<" in readable(name) and not used_by[part].isdisjoint(handlers) else set()
            elif not functions.isdisjoint(_possible_owners(name)):
                own.add(name)
            else:  # its function is always inlined, so it may be a singleton's
                shared.add(name)
    return own, shared


def _handlers(users: KernelUsers) -> set[Part]:
    """The functions that take the address of a kernel or device variable, but not for a launch; and their callers."""
    references = users.references
    of_launches = _closure(users.registered, lambda part: references.uses.get(part, ()))
    takers = (part for part, taken in references.addresses.items() if not taken.isdisjoint(users.registered))
    return _closure(set(takers) - of_launches, lambda part: users.users_of.get(part, ()))


def _closure(start: set[Part], onward: Callable[[Part], Iterable[Part]]) -> set[Part]:
    found, new = set(start), start
    while new := {each for part in new for each in onward(part)} - found:
        found |= new
    return found


def _plain(name: str) -> str:
    """A function's name without the suffix of a clone. All forms of a constructor or destructor become one."""
    return re.sub(r"([CD])[0-5](?=[EI])", r"\1", name.partition(".")[0])


def _possible_owners(static: str) -> list[str]:
    """A static's name is _ZZ, the name of its function without _Z, an E and its own."""
    name = _plain(static)
    encodings = [name[len(_LOCAL) : found.start()] for found in re.finditer(r"E(?=[0-9])", name)]
    return [each for encoding in encodings for each in (f"_Z{encoding}", encoding.lstrip("0123456789"))]
