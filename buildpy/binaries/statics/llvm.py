"""Reads LLVM's IR, the form in which clang writes a source's lowered functions."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from zlib import crc32

from buildpy.binaries.statics.code import CONSTANTS, RESULT, Block, Function, Instruction, Member, Op

_NAME = r'(?:"[^"]*"|[-\w$.]+)'
_DEFINITIONS = re.compile(rf"(?ms)^define [^@\n]*@({_NAME})(\([^\n]*)\{{\n(.*?)^\}}").finditer
_CLASSES = re.compile(r'%(?:"(?:struct|class|union)\.[^"]*"|(?:struct|class|union)\.[-\w$.]*)')
_VALUES = re.compile(rf"[%@]{_NAME}").findall
_is_number = re.compile(
    r"(?:(?:atomic|volatile|noundef|zeroext|signext) )*(?:i1|i8|i16|i32|float|double|half)[ ,]"
).match
_COMPARISONS = {"eq": Op.EQUAL, "ne": Op.UNEQUAL}
_CASTS = ("trunc", "zext", "sext", "bitcast", "ptrtoint", "inttoptr", "addrspacecast", "freeze")


def read(text: str) -> dict[str, Callable[[], Function]]:
    """Each is read when it is asked for."""
    private = re.findall(rf"(?m)^(@{_NAME}) = private (.*)", text)
    constants = {name: CONSTANTS if re.search("ptr @|\\* @", value) else "" for name, value in private}
    return {each[1].strip('"'): partial(_function, each, constants) for each in _DEFINITIONS(text)}


def _function(found: re.Match[str], constants: dict[str, str]) -> Function:
    reader = _Reader(constants)
    return reader.function(found[1].strip('"'), _without_classes(found[2]), _without_classes(found[3]))


def _without_classes(text: str) -> str:
    """Their names look like those of values."""
    return _CLASSES.sub(lambda found: f"class{crc32(found[0].encode()):x}", text)


def _split(text: str) -> list[str]:
    """At the commas outside brackets, up to a bracket that it does not open."""
    parts, depth = [""], 0
    for token in re.findall(r'"[^"]*"|[^][(){}<>,"]+|.', text):
        depth += (token in "([{<") - (token in ")]}>")
        if depth < 0:
            break
        if token == "," and not depth:
            parts.append("")
        else:
            parts[-1] += token
    return [each.strip() for each in parts if each.strip()]


class _Reader:
    def __init__(self, constants: dict[str, str]) -> None:
        self._constants = constants
        self._blocks = defaultdict[str, Block](Block)
        self._block = self._blocks[""]
        self._slots: set[str] = set()  # the local variables that lie in memory
        self._registers: set[str] = set()  # and those whose address is not taken

    def function(self, name: str, head: str, body: str) -> Function:
        body = re.sub(r"(?m)\n(?: {4,}|  (?=\]))|, !.*| *; preds.*", " ", body)
        variables, uses = re.findall(rf"(%{_NAME}) = alloca ", body), Counter(_VALUES(body))
        plain = Counter(re.findall(rf"(?m)^  (?:\S+ = load|store) .* (%{_NAME}), align", body))
        self._registers = {each for each in variables if uses[each] == plain[each] + 1}
        self._slots = set(variables) - self._registers
        phis = []
        for line in filter(None, map(str.strip, body.splitlines())):
            if line.endswith(":"):
                is_entry = len(self._blocks) == 1 and not self._block.instructions and not self._block.successors
                self._block = self._block if is_entry else self._blocks[f"%{line[:-1]}"]
            elif " = phi " in line:
                phis.append(line)
            elif not line.startswith("#dbg"):
                result, _, rest = line.partition(" = ") if line[0] == "%" else ("", "", line)
                word, _, rest = re.sub(r"^(?:must|no)?tail ", "", rest).partition(" ")
                self._instruction(result, word, rest)
        for line in phis:
            for value, label in re.findall(rf"\[ (.*?), (%{_NAME}) \]", line):
                block = self._blocks.get(label, self._blocks[""])
                block.instructions.append(Instruction(Op.MERGE, line.partition(" ")[0], (self._operand(value),)))
        return Function(name, [self._operand(each) for each in _split(head[1:]) if each != "..."], dict(self._blocks))

    def _instruction(self, result: str, word: str, text: str) -> None:
        block, parts = self._block, _split(text)
        operands = list(map(self._operand, parts))
        block.lines.append(text)
        if word in ("br", "switch", "indirectbr"):
            block.condition = "" if text.startswith("label") else operands[0]
            block.successors = list(dict.fromkeys(labels := re.findall(rf"label (%{_NAME})", text)))
            cases = (
                re.findall(rf" (-?\d+), label (%{_NAME})", text)
                if word == "switch"
                else zip("0", labels[1:], strict=False)
            )
            block.cases = {int(value): label for value, label in cases}
        elif word == "ret":
            block.returns = True
            self._emit(Op.COPY, RESULT, operands[0])
        elif word in ("call", "invoke"):
            self._call(result, text)
        elif word == "load":
            op = Op.COPY if operands[1] in self._registers else Op.LOAD
            self._emit(op, result, operands[1], is_number=bool(_is_number(text)))
        elif word == "store" and operands[1] in self._registers:
            self._emit(Op.COPY, operands[1], operands[0])
        elif word == "store":
            self._emit(Op.STORE, "", operands[1], operands[0])
        elif word == "getelementptr":
            of = re.search(r"(?:^| )(class[-\w]+)$", parts[0])
            member = Member(of[1], operands[3]) if of and len(operands) > 3 else Member()
            block.instructions.append(Instruction(Op.OFFSET, result, tuple(operands[1:]), member))
        elif word in ("icmp", "fcmp"):
            self._emit(_COMPARISONS.get(text.split()[0], Op.ORDER), result, *operands)
        elif word == "xor" and text.startswith("i1 ") and operands[1] == "1":
            self._emit(Op.EQUAL, result, operands[0], "0")
        elif word in ("mul", "udiv", "sdiv", "urem", "srem", "shl", "lshr", "ashr"):
            self._emit(Op.SCALE, result, *operands)
        elif word in _CASTS:
            self._emit(Op.COPY, result, operands[0])
        elif word == "atomicrmw":
            self._emit(Op.CALL, result, "@__atomic_exchange" if "xchg " in text else "@__atomic_fetch", *operands[:2])
        elif word == "cmpxchg":
            self._emit(Op.CALL, result, "@__atomic_exchange", operands[0], operands[2])
        elif result and word not in ("alloca", "landingpad"):
            self._emit(Op.COMPUTE, result, *operands, is_number=bool(_is_number(text)) and word != "select")

    def _call(self, result: str, text: str) -> None:
        if edges := re.search(rf"to label (%{_NAME}) unwind label (%{_NAME})", text):
            self._block.successors, self._block.handler = [edges[1]], edges[2]
        if found := re.search(rf"([%@]{_NAME})\(", text):
            arguments = map(self._operand, _split(text[found.end() :]))
            self._block.called[text] = self._operand(found[1])
            self._emit(Op.CALL, result, self._operand(found[1]), *arguments, is_number=bool(_is_number(text)))
        else:  # assembly
            self._emit(Op.COMPUTE, result, *map(self._operand, _VALUES(text.rpartition('"')[2])))

    def _operand(self, text: str) -> str:
        if values := _VALUES(text):
            return (
                f"&{values[0]}"
                if values[0] in self._slots
                else self._constants.get(values[0], values[0].replace('"', ""))
            )
        last = text.rpartition(" ")[2]
        return {"true": "1", "false": "0", "null": "0"}.get(last, last if re.fullmatch(r"-?\d+", last) else "")

    def _emit(self, op: Op, result: str, *operands: str, is_number: bool = False) -> None:
        self._block.instructions.append(Instruction(op, result, operands, is_number=is_number))
