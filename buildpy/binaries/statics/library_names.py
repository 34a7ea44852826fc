"""How the GPU runtimes and their libraries name things. The rest of this package knows no vendor."""

import re

RUNTIME = "(?:cu|cuda|hip)[A-Z]"
SUCCESS = r"(?:\w* ?:: )*(?:(?:cuda|hip|k)Success|\w+_SUCCESS)"
looks_like_runtime = re.compile(RUNTIME).match
is_error = re.compile(r"(cuda|hip)Error[A-Z]\w*").fullmatch
launches = re.compile(r"(cu|cuda|hip)(Ext)?(Module)?Launch|__\w+PushCallConfiguration").match
takes_kernel = re.compile(r"(cu|cuda|hip)(Func|Occupancy|Kernel)").match
sets_up = re.compile(r"(cu|cuda|hip)(Func|Occupancy|Kernel|Graph|\w*Symbol|GetKernel)").match
only_asks = re.compile(r"(cu|cuda|hip)(\w*Get|Peek|SetDevice|\w*Synchronize)").match

# The rest are for symbols. These libraries see to the set-up of their own kernels.
is_of_library = re.compile(r"_ZZ?NK?(6thrust|3cub|7rocprim|4cuda(3std|\d+__\d))").match
is_data_of_library = re.compile(r"_ZN(\d+_INTERNAL_\w+)?(6thrust|4cuda|3cub)").search
# What the code that registers kernels keeps for itself.
is_bookkeeping = re.compile(r"__(cuda|hip_|_*nv_|fatDeviceText$|ref$)").match

is_header_of_language = re.compile(r"/c\+\+/|/include/hip/").search
