"""The one module that writes LLVM's intermediate representation, and compiles it.

Values are named by their text in the IR. Every operation on floats and masks acts on all lanes at once.
"""

import ctypes
import os
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

import llvmlite.binding as llvm

_ARITHMETIC = {"+": "fadd", "-": "fsub", "*": "fmul", "/": "fdiv"}
_ON_INTEGERS = {"+": "add", "-": "sub", "*": "mul"}
_COMPARISONS = {"<": "olt", "<=": "ole", ">": "ogt", ">=": "oge", "==": "oeq", "/=": "une"}
_TWO_TO_52 = 0x4330000000000000


@cache
def host_lanes() -> int:
    """Doubles in the widest vector register, and at least 4. SCMPLUS_LANES overrides it, for testing."""
    return int(os.environ.get("SCMPLUS_LANES") or (8 if "+avx512f" in _target()[1] else 4))


@cache
def _target() -> tuple[str, str]:
    """The processor and its features. SCMPLUS_CPU names an older one, such as x86-64-v3, for testing."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    if cpu := os.environ.get("SCMPLUS_CPU"):
        return cpu, ""
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


class _Instruction(NamedTuple):
    result: str
    """Empty for an instruction that is there for its effect."""
    text: str
    operands: tuple[str, ...]


class Function:
    """`void name(memory, arguments, active lanes, index)`, under construction."""

    def __init__(self, module: "Module") -> None:
        self.module = module
        self.floats, self._flags, self.bits = (f"<{module.lanes} x {kind}>" for kind in ("double", "i1", "i64"))
        self.masks = self.bits
        """All bits of a lane set, or none. Without AVX-512, flags would be packed and unpacked at every branch."""
        self._allocations: list[str] = []
        self._body: list[_Instruction] = []
        self._known: list[dict[str, str]] = [{}]
        self._count = 0

    def _name(self, prefix: str) -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def _effect(self, template: str, *operands: str) -> None:
        self._body.append(_Instruction("", template.format(*operands), operands))

    def _value(self, template: str, *operands: str, pure: bool = True) -> str:
        text = template.format(*operands)
        for scope in self._known if pure else ():
            if text in scope:
                return scope[text]
        result = self._known[-1][text] = self._name("%v")
        self._body.append(_Instruction(result, f"{result} = {text}", operands))
        return result

    def _intrinsic(self, name: str, result: str, argument: str, value: str) -> str:
        self.module.declarations.add(f"declare {result} @{name}({argument})")
        return self._value(f"call {result} @{name}({argument} {{}})", value)

    def constant(self, value: float | bool) -> str:
        if isinstance(value, bool):
            return f"splat (i64 {-value})"
        return f"splat (double 0x{struct.pack('>d', value).hex()})"

    def arithmetic(self, operator: str, left: str, right: str) -> str:
        return self._value(f"{_ARITHMETIC[operator]} contract {self.floats} {{}}, {{}}", left, right)

    def compare(self, operator: str, left: str, right: str) -> str:
        flags = self._value(f"fcmp {_COMPARISONS[operator]} {self.floats} {{}}, {{}}", left, right)
        return self._value(f"sext {self._flags} {{}} to {self.masks}", flags)

    def _as_flags(self, mask: str) -> str:
        return self._value(f"icmp slt {self.masks} {{}}, zeroinitializer", mask)

    def logic(self, operator: str, left: str, right: str) -> str:
        """`and`, `or` or `xor` of two masks."""
        return self._value(f"{operator} {self.masks} {{}}, {{}}", left, right)

    def select(self, mask: str, then: str, otherwise: str) -> str:
        return self._value(
            f"select {self._flags} {{}}, {self.floats} {{}}, {self.floats} {{}}", self._as_flags(mask), then, otherwise
        )

    def instruction(self, name: str, value: str) -> str:
        """`sqrt`, `floor` or `fabs`, which processors have."""
        return self._intrinsic(f"llvm.{name}.v{self.module.lanes}f64", self.floats, self.floats, value)

    def library(self, name: str, value: str) -> str:
        """A function of the C library, called lane by lane."""
        for lane in range(self.module.lanes):
            item = self._value(f"extractelement {self.floats} {{}}, i32 {lane}", value)
            item = self._intrinsic(name, "double", "double", item)
            value = self._value(f"insertelement {self.floats} {{}}, double {{}}, i32 {lane}", value, item)
        return value

    def _on_bits(self, value: str, *operations: tuple[str, int]) -> str:
        value = self._value(f"bitcast {self.floats} {{}} to {self.bits}", value)
        for operation, operand in operations:
            value = self._value(f"{operation} {self.bits} {{}}, splat (i64 {operand})", value)
        return self._value(f"bitcast {self.bits} {{}} to {self.floats}", value)

    def power_of_two(self, exponent: str) -> str:
        """For whole exponents from -1022 to 1023. Adding 2**52 brings a whole number into the lowest bits."""
        return self._on_bits(self.arithmetic("+", exponent, self.constant(2.0**52 + 1023)), ("shl", 52))

    def split(self, value: str) -> tuple[str, str]:
        """The mantissa, from 1 to 2, and the exponent of a positive normal number."""
        mantissa = self._on_bits(value, ("and", 2**52 - 1), ("or", 1023 << 52))
        exponent = self._on_bits(value, ("lshr", 52), ("or", _TWO_TO_52))
        return mantissa, self.arithmetic("-", exponent, self.constant(2.0**52 + 1023))

    def integer_arithmetic(self, operator: str, left: str, right: str) -> str:
        return self._value(f"{_ON_INTEGERS[operator]} i64 {{}}, {{}}", left, right)

    def integer_minimum(self, left: str, right: str) -> str:
        return self._value("select i1 {}, i64 {}, i64 {}", self.below(left, right), left, right)

    def below(self, left: str, right: str) -> str:
        return self._value("icmp slt i64 {}, {}", left, right)

    def any(self, mask: str) -> str:
        return self._intrinsic(f"llvm.vector.reduce.or.v{self.module.lanes}i1", "i1", self._flags, self._as_flags(mask))

    def broadcast(self, value: str, integer: bool = False) -> str:
        value = self._value("sitofp i64 {} to double", value) if integer else value
        first = self._value(f"insertelement {self.floats} poison, double {{}}, i32 0", value)
        indices = f"<{self.module.lanes} x i32> zeroinitializer"
        return self._value(f"shufflevector {self.floats} {{}}, {self.floats} poison, {indices}", first)

    def _type(self, kind: str) -> str:
        return {"vector": self.floats, "mask": self.masks, "float": "double", "integer": "i64"}[kind]

    def argument(self, position: int) -> str:
        """A pointer from the table of arguments, which does not change during a call."""
        return self._value("load ptr, ptr {}, !invariant.load !0", self.address("integer", "%arguments", str(position)))

    def address(self, kind: str, base: str, index: str) -> str:
        if index == "0":
            return base
        return self._value(f"getelementptr inbounds {self._type(kind)}, ptr {{}}, i64 {{}}", base, index)

    def load(self, kind: str, address: str) -> str:
        return self._value(f"load {self._type(kind)}, ptr {{}}, align 8", address, pure=False)

    def store(self, kind: str, address: str, value: str) -> None:
        self._effect(f"store {self._type(kind)} {{}}, ptr {{}}, align 8", value, address)

    def local(self, kind: str, value: str) -> str:
        """The address of a variable that lives as long as this call."""
        address = self._name("%local")
        self._allocations.append(f"{address} = alloca {self._type(kind)}, align 8")
        self.store(kind, address, value)
        return address

    def call(self, name: str, active: str, index: str) -> None:
        self._effect(f"call void @{name}(ptr %memory, ptr %arguments, {self.masks} {{}}, i64 {{}})", active, index)

    @contextmanager
    def block(self, repeat: bool) -> Iterator[Callable[[str], None]]:
        """Straight or repeated code. The function that this yields leaves it unless its condition holds."""
        start, end = self._name("start"), self._name("end")

        def proceed(condition: str) -> None:
            label = self._name("next")
            self._effect(f"br i1 {{}}, label %{label}, label %{end}\n{label}:", condition)

        self._effect(f"br label %{start}\n{start}:")
        self._known.append({})
        yield proceed
        self._known.pop()
        self._effect(f"br label %{start if repeat else end}\n{end}:")

    def finish(self, name: str) -> None:
        needed, kept = set[str](), []
        for instruction in reversed(self._body):
            if not instruction.result or instruction.result in needed:
                needed.update(instruction.operands)
                kept.append(instruction.text)
        parameters = f"ptr noalias %memory, ptr noalias %arguments, {self.masks} %active, i64 %index"
        head = f"define internal void @{name}({parameters}) noinline nounwind {{"
        self.module.definitions.append("\n".join([head, *self._allocations, *reversed(kept), "ret void\n}"]))


class Module:
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        self.declarations: set[str] = set()
        self.definitions: list[str] = []

    def export(self, name: str) -> None:
        """Let Python call the function, with all lanes active."""
        call = f"call void @{name}(ptr %0, ptr %1, <{self.lanes} x i64> splat (i64 -1), i64 0)"
        self.definitions.append(f"define void @run_{name}(ptr %0, ptr %1) nounwind {{\n{call}\nret void\n}}")

    def compile(self) -> "MachineCode":
        return MachineCode("\n".join([*sorted(self.declarations), *self.definitions, "!0 = !{}"]))


class MachineCode:
    def __init__(self, text: str) -> None:
        cpu, features = _target()
        machine = llvm.Target.from_default_triple().create_target_machine(cpu=cpu, features=features, opt=1, jit=True)
        module = llvm.parse_assembly(text)
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        # The text is already free of repeated and dead operations; a whole -O2 would cost more than it gains.
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
        self._engine = llvm.create_mcjit_compiler(module, machine)
        self._engine.finalize_object()

    def function(self, name: str) -> Callable[[int, int], None]:
        # PYFUNCTYPE keeps the interpreter's lock, as calls share their scratch memory.
        prototype = ctypes.PYFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)
        return prototype(self._engine.get_function_address(f"run_{name}"))
