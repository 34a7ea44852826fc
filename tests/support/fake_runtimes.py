"""Stand-ins for the GPU runtimes. In place of running a kernel, each prints the first arch of the code that holds it."""

CUDA = r"""
#include <cstdio>
#include <map>
static std::map<const void*, unsigned>& known() { static std::map<const void*, unsigned> archs; return archs; }
static int launch(const void* stub) { std::printf("%u ", known().at(stub)); return 0; }
extern "C" {
const void* __cudaRegisterFatBinary(const void* const* wrapper) { return wrapper[1]; }
// The runtime, too, keeps the first registration of an address.
void __cudaRegisterFunction(const unsigned* code, const void* stub) { known().emplace(stub, code[11]); }
void __cudaRegisterVar(const unsigned* code, const void* shadow) { known().emplace(shadow, code[11]); }
int __cudaGetKernel(const void** handle, const void* stub) { *handle = stub; return 0; }
int __cudaLaunchKernel(const void* handle) { return launch(handle); }
int cudaLaunchKernel(const void* stub) { return launch(stub); }
int cudaGetSymbolAddress(void**, const void* shadow) { return launch(shadow); }
int __cudaPushCallConfiguration() { return 0; }
int __cudaPopCallConfiguration() { return 0; }
int __cudaInitModule() { return 0; }
void __cudaRegisterFatBinaryEnd() {}
void __cudaUnregisterFatBinary() {}
}
"""
HIP = r"""
#include <cstdio>
#include <cstring>
#include <map>
static std::map<const void*, const char*>& known() { static std::map<const void*, const char*> archs; return archs; }
static const char* arch(const char* code) { return static_cast<const char*>(memmem(code, 4096, "--gfx", 5)) + 5; }
static int launch(const void* handle) { std::printf("%.3s ", known().at(handle)); return 0; }
extern "C" {
const void* __hipRegisterFatBinary(const void* const* wrapper) { return wrapper[1]; }
void __hipRegisterFunction(const char* code, const void* handle) { known().emplace(handle, arch(code)); }
void __hipRegisterVar(const char* code, const void* shadow) { known().emplace(shadow, arch(code)); }
int hipLaunchKernel(const void* handle) { return launch(handle); }
int hipGetSymbolAddress(void**, const void* shadow) { return launch(shadow); }
int __hipPushCallConfiguration() { return 0; }
int __hipPopCallConfiguration() { return 0; }
void __hipUnregisterFatBinary() {}
}
"""
