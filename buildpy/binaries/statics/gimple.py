"""Reads GIMPLE, the form in which gcc dumps a source's lowered functions."""

import re
from collections import defaultdict
from collections.abc import Callable, Container
from functools import partial

from buildpy.binaries.statics.code import CONSTANTS, RESULT, WHOLE, Block, Function, Instruction, Member, Op

_HEADS = re.compile(r"(?m)^;; Function .* \(\*?([^\s,]+), funcdef_no=\d+, decl_uid=(\d+),.*").finditer
_DECLARED = r"[\w$#.]*?D\.\d+(?![\d_]|D\.)|<retval>|\*?\.LC\d+"  # a variable, a member, a function or a type
_REGISTER = r"[\w$#.]*_\d+(?![\w$#.])(?:\(D\))?"
_MEMORY = re.compile(rf"MEM(?: <.*?>)? ?\[\(.*?\)(&?)({_REGISTER}|{_DECLARED}|\d+B)([^\]]*)\]")
_OPERANDS = re.compile(
    rf"(?<![\w$#.])(?P<address>&)?(?P<star>\(?\*)?(?:(?P<register>{_REGISTER})|(?P<declared>{_DECLARED}))(?(star)\)?)"
    rf"(?P<path>(?:(?:->|\.)(?:{_DECLARED})|\[[^\]]*\])*)"
).finditer
# Such a type, as of a pointer to a member function, is written out wherever it is used, and looks like a body.
_UNNAMED_TYPE = re.compile(r"(?:struct|union) \n *\{\n[^{}]*\}")
_STRING = re.compile(r'"(?:\\.|[^"\\\n])*"')
_NOISE = re.compile(r"\(ab\)|\{v\}|\{nt\}|(?<=;) \[.*|(?<=\]);?\{lb:[^}]*\}")
_is_number = re.compile(
    r"(?:const |volatile )*(?:bool|(?:(?:un)?signed |short )*(?:char|int)|float|double)D\.\d+"
).fullmatch
_is_pointer, _is_bool = re.compile(r"[*&]( const| restrict)*$").search, re.compile(r"(const )?boolD\.\d+").fullmatch
_COMPARISONS = {"==": Op.EQUAL, "!=": Op.UNEQUAL}


def read(dump: str, symbols: Container[str]) -> dict[str, Callable[[], Function]]:
    """Each is read when it is asked for. `symbols` are those of the object, which tells variables from types."""
    while (shorter := _UNNAMED_TYPE.sub("struct", dump)) != dump:
        dump = shorter
    heads = list(_HEADS(dump))
    names = {each[2]: each[1] for each in heads}

    def function(head: re.Match[str]) -> Function:
        end = dump.index("\n}", dump.index("\n{\n", head.end()))
        return _Reader(names, symbols).function(head[1], head[2], dump[head.end() : end])

    return {each[1]: partial(function, each) for each in heads}


def _split(text: str) -> tuple[str, list[str]]:
    """What stands before the last parentheses, and the list in them."""
    depth, parts, end = 0, list[str](), len(text) - 1
    for at in reversed(range(len(text))):
        depth += (text[at] in ")]}") - (text[at] in "([{")
        if depth == 0 or (depth == 1 and text[at] == ","):
            parts.append(text[at + 1 : end].strip())
            end = at
        if depth == 0:
            break
    return text[:end].strip(), [each for each in reversed(parts) if each]


class _Reader:
    def __init__(self, functions: dict[str, str], symbols: Container[str]) -> None:
        self._functions, self._symbols = functions, symbols
        self._types: dict[str, str] = {}  # of registers and local variables
        self._by_name = defaultdict[str, list[str]](list)  # a register of a named variable has that one's type
        self._blocks = defaultdict[str, Block](Block)
        self._block, self._count = Block(), 0

    def function(self, name: str, number: str, text: str) -> Function:
        head, _, body = _NOISE.sub("", _STRING.sub("?", text)).partition("\n{\n")
        declarations, *blocks = re.split(r"(?m)^;; +basic block (\d+),.*", body)
        for line in declarations.splitlines():
            found = re.fullmatch(rf"\s*(.*) ({_REGISTER}|{_DECLARED})(?:\[.*| \[value-expr.*)?;", line)
            if found and not found[1].startswith(("static ", "extern ")):
                self._declare(found[2], found[1])
        self._block = self._blocks[blocks[0]]
        parameters = self._parameters(head.rpartition(f"D.{number} ")[2], body)
        phis: list[str] = []
        for label, lines in zip(blocks[::2], blocks[1::2], strict=True):
            self._block = self._blocks[label]
            code, _, edges = lines.partition(";;    succ:")
            self._edges(edges)
            for line in re.findall(r"(?m)^  (\S.*)", code):
                phis.append(line) if line.startswith("#") else self._statement(line.strip().removesuffix(";"))
        for found in filter(None, (re.fullmatch(r"# (\S+) = PHI <(.*)>", each) for each in phis)):
            for value, label in re.findall(r"(.*?)\((\d+)\)(?:, |$)", found[2]):
                self._block = self._blocks[label]
                self._assign(found[1], Op.MERGE, self._operand(value))
        return Function(name, parameters, dict(self._blocks))

    def _declare(self, name: str, type_text: str) -> None:
        self._types[name] = type_text
        self._by_name[name.rpartition("D.")[0]].append(type_text)

    def _has_type(self, register: str, fits: Callable[[str], object]) -> bool:
        name = register.rpartition("_")[0]
        found = [self._types[register]] if register in self._types else self._by_name[name] if name else []
        return bool(found) and all(map(fits, found))

    def _parameters(self, text: str, body: str) -> list[str]:
        """A parameter lies in memory, or in a register that has its name. So may the address for a result."""
        parameters, given = list[str](), defaultdict[str, list[str]](list)
        for type_text, _, each in (each.rpartition(" ") for each in _split(text)[1]):
            self._declare(each, type_text)
            parameters.append(f"%{each}")
            given[each.rpartition("D.")[0]].append(f"%{each}")
            if each and each in body:
                self._emit(Op.STORE, f"&{each}", self._emit(Op.COPY, f"%{each}", is_number=bool(_is_number(type_text))))
        self._types["<retval>"] = ""
        for register in set(re.findall(r"[\w$#.]*_\d+\(D\)", body)):
            name = register.rpartition("_")[0]
            if f"return {register};" in body and not (name and name in given):
                self._assign(register, Op.COMPUTE, "&<retval>", *given[name])
                self._emit(Op.LOAD, "&<retval>", result=RESULT)
            else:
                self._assign(register, Op.COMPUTE, *given.get(name, ()))
        return parameters

    def _edges(self, text: str) -> None:
        for label, kinds in re.findall(r"(?m)^(?:;;)? +(\d+)\b(.*)", text):
            if re.search(r"\bEH\b", kinds):
                self._block.handler = label
            elif "ABNORMAL" not in kinds:  # with setjmp, every call has such an edge
                self._block.successors.insert(0 if "TRUE_VALUE" in kinds else len(self._block.successors), label)
                self._block.cases |= {0: label} if "FALSE_VALUE" in kinds else {}

    def _statement(self, line: str) -> None:
        line = _MEMORY.sub(lambda it: it[2] if it[1] else f"(*{it[2]})" + "[]" * bool(it[3]), line)
        word, _, rest = line.partition(" ")
        if word in ("goto", "else", "//", "resx"):
            return
        self._block.lines.append(line)
        if word in ("if", "switch"):
            op, operands = self._expression(rest.partition(" <default")[0][1:-1])
            self._block.condition = self._emit(op, *operands)
        elif word == "return":
            self._block.returns = True
            self._emit(Op.COPY, self._operand(rest), result=RESULT)
        elif word == "__asm__":
            outputs, _, inputs = rest.partition(":")[2].partition(":")
            for each in _OPERANDS(outputs):
                self._assign(each[0], Op.COMPUTE, *self._all(inputs))
        elif "{CLOBBER" not in line:
            target, _, value = line.partition(" = ") if " = " in line else ("", "", line)
            op, operands = self._expression(value, is_pointer=self._has_type(target, _is_pointer))
            self._block.called |= {line: operands[0]} if op is Op.CALL else {}
            self._assign(target, op, *operands)

    def _expression(self, text: str, *, is_pointer: bool = False) -> tuple[Op, list[str]]:
        callee, arguments = _split(text) if text.endswith(")") and " (" in text else ("", [])
        if callee and text[len(callee)] == " " and not re.search(r" [-+*/&|^]$", callee):
            virtual = re.match(r"OBJ_TYPE_REF\(([^;]*);", callee)
            return Op.CALL, [self._callee(virtual[1] if virtual else callee), *map(self._operand, arguments)]
        if found := re.fullmatch(r"(\S+) (u?[=!<>]=|u?[<>]) (\S+)", text):
            return _COMPARISONS.get(found[2], Op.ORDER), [self._operand(found[1]), self._operand(found[3])]
        if text.startswith("~") and self._has_type(text[1:], _is_bool):
            return Op.EQUAL, [self._operand(text[1:]), "0"]
        if found := re.fullmatch(r"(?:\(.*\) )?(\S+)", text):
            return (Op.COMPUTE if text[0] in "-~" else Op.COPY), [self._operand(found[1])]
        operands = self._all(text)
        if is_pointer and " + " in text:
            return Op.OFFSET, operands
        is_scaled = re.search(r" (?:[*/%]|<<|>>|/\[\w+\]) ", text)
        return (Op.SCALE if is_scaled else Op.COMPUTE), operands + re.findall(r"(?<!\S)-?\d+(?!\S)", text)

    def _callee(self, text: str) -> str:
        if re.fullmatch(_REGISTER, text):
            return f"%{text}"
        name, _, number = text.rpartition("D.")
        return "@" + self._functions.get(number, name.removeprefix("*").removeprefix("__builtin_") or text)

    def _assign(self, target: str, op: Op, *operands: str) -> None:
        if re.fullmatch(_REGISTER, target):
            is_number = self._has_type(target, _is_number)
            last = self._block.instructions[-1:]
            if is_number and op is Op.COPY and last and last[0].op is Op.LOAD and last[0].result == operands[0]:
                self._block.instructions[-1] = last[0]._replace(is_number=True)
            self._block.instructions.append(Instruction(op, f"%{target}", operands, is_number=is_number))
        else:
            value = self._emit(op, *operands)
            for address in filter(None, (self._address(each) for each in _OPERANDS(target))):
                self._emit(Op.STORE, address, value)

    def _operand(self, text: str) -> str:
        if re.fullmatch(r"-?\d+B?", text):
            return text.removesuffix("B")
        found = self._all(text)
        return self._emit(Op.COMPUTE, *found) if len(found) > 1 else "".join(found)

    def _all(self, text: str) -> list[str]:
        found = []
        for each in _OPERANDS(text):
            if each["declared"] and each["declared"].rpartition("D.")[2] in self._functions:
                found.append(self._callee(each["declared"]))
            elif address := self._address(each):
                found.append(address if each["address"] else self._emit(Op.LOAD, address))
            elif each["register"]:
                found.append(f"%{each['register']}")
        return found

    def _address(self, found: re.Match[str]) -> str:
        """Empty for a register or a type."""
        declared, path = found["declared"], found["path"]
        if not declared:
            base = f"%{found['register']}" if found["star"] or path.startswith("->") else ""
        elif declared in self._types:
            base = f"&{declared}"
        else:
            name = (declared.rpartition("D.")[0] or declared).removeprefix("*")
            base = f"@{name}" if name in self._symbols else CONSTANTS if re.match(r"\.LC|C\.", name) else ""
        if not (base and path):
            return base
        # A base class is a member with no name. After an offset, a member is not the object's own.
        members = re.findall(rf"(?:->|\.)({_DECLARED})", re.sub(r"\[[^\]]*\]", "", path.partition("[]")[0]))
        named = (each.rpartition("D.")[0] for each in members)  # each source has other numbers
        member = Member(name=next(filter(None, named), ""))
        indices = [it for each in re.findall(r"\[([^\]]*)\]", path) for it in self._all(each)]
        return self._emit(Op.OFFSET, base, *indices, member=member)

    def _emit(self, op: Op, *operands: str, result: str = "", member: Member = WHOLE, is_number: bool = False) -> str:
        self._count += 1
        result = "" if op is Op.STORE else result or f"%#{self._count}"
        self._block.instructions.append(Instruction(op, result, operands, member, is_number))
        return result
