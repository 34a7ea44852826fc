"""How the GPU runtimes and the language's libraries name things. The rest of this package knows no vendor."""

import re

is_of_runtime = re.compile(r"_*(cu|cuda|hip|nccl|cublas|cudnn|cufft|hipblas)[A-Z]").match
launches = re.compile(r"_*(cu|cuda|hip)(Ext|Graph)?(Module)?Launch").match
configures_launch = re.compile(r"__\w+PushCallConfiguration").match
takes_kernel = re.compile(r"(cu|cuda|hip)(Func|Occupancy|Kernel|Graph|\w*Symbol|GetKernel)").match
is_of_stub = re.compile(r"__\w+PopCallConfiguration").match  # only the code of a launch by name calls this
sets_up = re.compile(r"(cu|cuda|hip)((Func|Kernel)Set|\w*ToSymbol)").match
fills = re.compile(r"(cu|cuda|hip)Mem(cpy|set)").match  # also a device variable, by its address
allows = re.compile(r"(cu|cuda|hip)((Func|Kernel)SetAttribute|\w*ToSymbol)").match
only_asks = re.compile(r"_*(cu|cuda|hip)(\w*Get|Occupancy|Peek|SetDevice|\w*Synchronize|\w*FromSymbol)").match
chooses_device = re.compile(r"(cuda|hip)SetDevice$").match
gives_address = re.compile(r"(cuda|hip)GetSymbolAddress").match
# A graph holds the kernels that were launched. Other sources' functions count too, such as torch's capture_end.
ends_capture = re.compile(r"(?i)end_?capture|capture_?(end|graph)|(record|create|build|make)_?(cuda|hip)_?graph").search
gives_status = re.compile(r"_*(cu|cuda|hip|cublas)(?!GetError)[A-Z]|pthread_(mutex|rwlock)_(?!try)|pthread_once").match

_OF_PROFILERS = r"(_ZL?\d+)?(nvtx|roctx|InitializeInjectionNvtx)|_Z(GV)?Z*NK?5nvtx3"  # their marks only go to a tool
# The compiler's, the standard library's, and those of libraries that name the archs in their own symbols.
is_foreign = re.compile(
    r"_Z[TSdn]|DW\.ref|_Z(GV)?Z*NK?(S[tsoid]|(6thrust|3cub)\d+(THRUST|CUB)_)|_[_A-Y]|std(in|out|err)$|Py|\.TOC|hostRef"
    rf"|{_OF_PROFILERS}"
).match
# These libraries see to the set-up of their own kernels.
_LIBRARIES = "6thrust|3cub|7rocprim"
is_of_library = re.compile(rf"_ZZ?NK?({_LIBRARIES})").match
# Their insides are not followed; nor are those of bindings, or of strings and streams, which hold nothing but text.
is_taken_whole = re.compile(
    rf"_ZZ?NK?({_LIBRARIES}|8pybind11)|_ZStplI.St11char_traits|_ZN9__gnu_cxx6__stoa|{_OF_PROFILERS}"
    r"|_ZNK?St(7__cxx11|3__1)?\d+(basic_(string|[io]?stringstream|stringbuf|ostream)|char_traits)I"
).match
is_data_of_library = re.compile(r"_ZN(\d+_INTERNAL_\w+)?(6thrust|4cuda|3cub)").search
# What the code that registers kernels, or counts calls, keeps for itself; and the descriptions of types.
is_bookkeeping = re.compile(
    r"(_ZL\d+)?__(cuda[A-Z]\w*Handle|cudaRegister|hip_|_*nv_|sti____cuda|fatDeviceText|ref$|gcov|llvm_|prof)|_ZT[IS]"
).match

allocates = re.compile(r"_Zn[wa]|(m|c|re|aligned_)alloc$|__cxa_allocate_exception").match
copies = re.compile(r"(llvm\.)?mem(cpy|move)").match
# What has no bearing on any value.
is_idle = re.compile(
    r"_Zd[la]|free$|(__cxa_(thread_)?)?atexit|__cxa_(guard_abort|\w+_catch)|pthread_(mutex|rwlock)_|eh_|_Unwind_|__cyg_profile|__[a-z]+san_"
    r"|return_address|llvm\.(lifetime|dbg|stack|assume|invariant|returnaddress)|__(atomic|sync)_(\w+_fence|synchronize)"
    rf"|{_OF_PROFILERS}"
).match
_PRINTS = r"(__)?v?f?(printf|puts|putc(har)?|flush|write)(_chk)?$|_ZNK?So|_ZStls|_ZSt\d+(endl|flush|__ostream)"
prints = re.compile(_PRINTS).match
_MATH = (
    r"l{0,2}(abs|round|rint)|f(abs|min|max|mod|ma|muladd)|(min|max)num|ceil|floor|trunc|nearbyint|copysign|sqrt|cbrt|hypot"
    r"|log(2|10|1p)?|pow|(ld)?exp(2|10|m1)?|a?(sin|cos|tan)h?|atan2|erfc?|[lt]gamma"
)
only_reads = re.compile(
    rf"{_PRINTS}|getenv$|ato[ilf]$|str(n?cmp|len|r?chr|str)$|mem(cmp|chr)$"
    rf"|(llvm\.)?(expect|threadlocal|({_MATH})[fl]?($|\.))"
).match
is_standard = re.compile(
    r"_ZN?K?(S[tsoidab]|9__gnu_cxx)|__cxa_|llvm\.|\.|(mem|str)[a-z]+$|__(errno|dynamic_cast)"
).match
links_nodes = re.compile(
    r"_Rb_tree_(insert|rebalance)|_List_node_base"
).search  # these keep the addresses that they get
# These four are for the words of a name in the source.
_WORK = "init|alloc|creat|open|reset|start|finish|set_?up|workspace"
does_work = re.compile(f"(?i){_WORK}").search  # then it is no mere report, whatever else it is called or given
is_query = re.compile(
    rf"(?i)(?!.*({_WORK}))(?=.*(get|query|current))(?=.*(dev|prop|sms?(?![a-z])|arch|capab|smem|shared|version|env))|^(clock|gettimeofday)"
).match
is_of_device = re.compile("(?i)prop|capab").search
only_logs = re.compile(r"(?i)(?:^|_)(?:log(?:ger|ging)?|spdlog|warn(?:ing)?|print[a-z]*)(?:_|$)").search
# libstdc++ hands a function to pthread_once by way of these variables, which are each call's own in effect.
calls_once, ONCE_VARIABLES = re.compile(r"_ZSt9call_once").match, ("_ZSt15__once_callable", "_ZSt11__once_call")

# What some functions without a text do.
_ONCE = """
define void @%s(ptr %%flag, %s) {
  %%done = load i32, ptr %%flag, align 4
  br i1 %%done, label %%end, label %%run
run:
  store i32 1, ptr %%flag, align 4
  call void %%function(ptr %%argument)
  br label %%end
end:
  ret i32 0
}
"""
MODELS = (
    _ONCE % ("pthread_once", "ptr %function")
    + _ONCE % ("_ZNSt3__111__call_onceERVmPvPFvS2_E", "ptr %argument, ptr %function")
    + """
define void @__once_proxy() {
  %function = load ptr, ptr @_ZSt11__once_call, align 8
  call void %function()
  ret void
}
"""
)
