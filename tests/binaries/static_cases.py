"""Functions with a static `v`, by what must become of it in an isolated object."""

START = """
    #include <algorithm>
    #include <array>
    #include <atomic>
    #include <bitset>
    #include <csetjmp>
    #include <cstdio>
    #include <cstdlib>
    #include <functional>
    #include <future>
    #include <iostream>
    #include <map>
    #include <memory>
    #include <mutex>
    #include <optional>
    #include <set>
    #include <stdexcept>
    #include <string>
    #include <unordered_map>
    #include <utility>
    #include <vector>
    #define LAUNCH kernel<int><<<1, 1>>>(p);
    #define BY_ADDRESS cudaLaunchKernel((const void*)kernel<int>, 1, 1, (void**)&p, 0, 0);
    #define SET_UP cudaFuncSetAttribute((const void*)kernel<int>, cudaFuncAttributeMaxDynamicSharedMemorySize, n);
    #define CHECK(call) { auto e = call if (e) std::abort(); }
    #define query query_device
    using Fn = void (*)(int*);
    void use(const void*), set_up(const void*);
    static __device__ int table[4];
    template <class T> __global__ void kernel(T* p) { *p = table[0]; }
    template <class T> __global__ void fill(T n) { table[0] = n; }
    template <class T> __global__ void fill_in(T* p) { *p = 1; }
    template <int N> void launch(int* p) { LAUNCH }
    inline Fn pick(int n) { return n ? launch<1> : launch<2>; }
    struct Traits { static constexpr auto entry = kernel<int>; };
    int current_device(); int query(int); int start_up(); void effect(); void fail(const char*);
    #define OK(call) do { cudaError_t e = call if (e != cudaSuccess) { fprintf(stderr, "%d", e); fail("x"); } } while (0);
    #define OCC(x) cudaOccupancyMaxActiveBlocksPerMultiprocessor(&x, kernel<int>, 128, 0);
"""
# Bodies of an inline function of `p` and `n`; and before a bar, what stands before it.
VERDICTS = {
    "shared": [
        "inline int units() { static const int v = query(0); return v; } | "
        "static int grid; if (!grid) { int o; OCC(o) grid = o * units(); } kernel<int><<<grid, 1>>>(p);",
        "static bool v; v = !v; kernel<int><<<1, 1>>>(p + v);",
        "static bool v; if (v) v = false; else v = true; BY_ADDRESS use(p + v);",
        "static long v; const long mine = v; v = mine + 4; BY_ADDRESS",
        "static void* v = std::malloc(n); LAUNCH use(v);",
        "static void* v; if (!v) v = std::malloc(n); SET_UP BY_ADDRESS use(v);",
        "static std::vector<int> v(16); kernel<int><<<1, 1>>>(p + v.size());",
        'static const bool v = std::getenv("V"); if (v) SET_UP LAUNCH',
        "static bool v; if (!v) { CHECK(cudaMemset(p, 0, n);) v = true; } CHECK(SET_UP)",
        "static int* v; use(v); v = p; BY_ADDRESS",
        "static bool v; if (!v) { use(p); v = true; } pick(n)(p); SET_UP",
        "static std::once_flag v; std::call_once(v, [&] { use(p); }); LAUNCH",
        "static int v; static bool once; if (!once) { cudaGetDevice(&v); SET_UP once = true; } use(p + v);",
        "inline int cc() { static int v = -1; if (v < 0) v = std::rand(); return v; } | if (cc() > 8) SET_UP",
        "inline int sm() { static bool v; static int c; if (!v) { c = rand(); v = true; } return c; } | if (sm()) "
        "SET_UP",
        "inline bool first() { static bool v; bool was = v; v = true; return !was; } | if (first()) use(p); SET_UP",
        "inline bool unseen(const void* k) { static std::set<const void*> v; return v.insert(k).second; } | if "
        "(unseen((const void*)kernel<int>)) SET_UP",
        "struct C { int n; }; inline C& one() { static C v; return v; } inline void on(C& c, int n) { if (c.n) "
        "SET_UP } | on(one(), n);",
        "inline std::once_flag v; | std::call_once(v, [&] { use(p); }); SET_UP",
        "struct D { int calls; bool big; }; inline D& state() { static D v; return v; } | auto& d = state(); if "
        "(d.big) SET_UP d.calls++;",
        "struct E { int calls; bool big; void work(int n) { bool did = false; if (big) { did = true; SET_UP } calls "
        "+= did; } }; inline E v; | v.work(n);",
        "struct F { Fn all[4]; void add(int n, Fn f) { all[n] = f; } }; inline F& known() { static F v; return v; } "
        "| known().add(n, launch<1>);",
        "struct Log { int level; void say(const char* s) { if (level) puts(s); ++lines; } int lines; }; inline Log& "
        'logger() { static Log v; return v; } | logger().say("a"); OK(SET_UP) LAUNCH',
        "struct Log2 { int level; }; inline Log2& logger2() { static Log2 v; return v; } | if (logger2().level > 1) "
        'puts("a"); static bool once; if (!once) { OK(SET_UP) once = true; } LAUNCH',
        "inline void* workspace(size_t size) { static void* v; static size_t cap; if (size > cap) { cudaFree(v); "
        "cudaMalloc(&v, size); cap = size; } return v; } | int occ; OCC(occ) void* w = workspace(occ * 4); if (!w) "
        "return; SET_UP kernel<int><<<occ, 1>>>((int*)w);",
        "inline const cudaDeviceProp& props() { static cudaDeviceProp v; static bool have; if (!have) { "
        "cudaGetDeviceProperties(&v, 0); have = true; } return v; } | if (props().major >= 8) SET_UP LAUNCH",
        "struct Info { int smem; Info() { smem = query(0); } }; inline Info& info() { static Info v; return v; } | "
        "if (n < info().smem) SET_UP",
        "struct In2 { int smem; bool have; void load() { smem = query(0); have = true; } }; inline In2& info2() { "
        "static In2 v; if (!v.have) v.load(); return v; } | if (n < info2().smem) SET_UP",
        "struct Cx { cudaStream_t s; long launches; }; inline Cx& cx() { static Cx v; return v; } | auto& c = cx(); "
        "if (n > 48) OK(SET_UP) kernel<int><<<1, 1, n, c.s>>>(p); c.launches++;",
        "inline std::atomic<long> v; | v.fetch_add(1); SET_UP LAUNCH",
        "inline void ens1(const void* k, int n) { static std::unordered_map<const void*, int> v; static std::mutex "
        "m; std::lock_guard<std::mutex> l(m); int& have = v[k]; if (have < n) { cudaFuncSetAttribute(k, "
        "cudaFuncAttributeMaxDynamicSharedMemorySize, n); have = n; } } | ens1((const void*)kernel<int>, n); LAUNCH",
        "inline void ens2(const void* k, int n) { static std::set<std::pair<int, const void*>> v; if (v.count({n, "
        "k})) return; cudaFuncSetAttribute(k, cudaFuncAttributeMaxDynamicSharedMemorySize, n); v.insert({n, k}); } | "
        "ens2((const void*)kernel<int>, n); LAUNCH",
        "inline std::map<int, Fn>& reg() { static std::map<int, Fn> v; return v; } | reg()[n] = launch<1>;",
        "inline std::map<int, Fn>& reg2() { static std::map<int, Fn> v; return v; } | reg2().emplace(n, launch<1>);",
        'static bool v; if (!v) { std::cerr << "slow"; v = true; } SET_UP LAUNCH',
        "static cudaStream_t v; if (!v) OK(cudaStreamCreate(&v);) OK(SET_UP) kernel<int><<<1, 1, 0, v>>>(p);",
        "static void* v; if (!v) { if (cudaMalloc(&v, n) != cudaSuccess) return; } SET_UP use(v);",
        "static int v = 0; auto go = [&](auto t) { SET_UP LAUNCH }; if (n) go(1); else go(2.f); ++v;",
        'inline bool debug() { static const bool v = std::getenv("D"); return v; } | if (debug()) { int o; OCC(o) '
        'printf("%d", o); } LAUNCH',
        "struct Pool { std::vector<void*> spare; void* take() { if (spare.empty()) return std::malloc(8); void* b = "
        "spare.back(); spare.pop_back(); return b; } void give(void* b) { spare.push_back(b); } }; inline Pool& "
        "pool() { static Pool v; return v; } | void* b = pool().take(); SET_UP kernel<int><<<1, 1>>>((int*)b); "
        "pool().give(b);",
        "struct Tm { Tm() { ++all(); } ~Tm() { --all(); } static int& all() { static int v; return v; } }; | Tm t; "
        "SET_UP LAUNCH",
        "struct Cf { bool big; }; inline Cf v; inline void run5(const Cf& c, int n) { if (c.big) SET_UP } | run5(v, "
        "n);",
        "inline int sms() { static int v = [] { int x; cudaDeviceGetAttribute(&x, cudaDevAttrMultiProcessorCount, "
        "0); return x; }(); return v; } | int o; OCC(o) kernel<int><<<o * sms(), 1>>>(p);",
        "inline int sm2() { static int v[8]; static std::once_flag f[8]; int d = current_device(); "
        "std::call_once(f[d], [&] { v[d] = query(d); }); return v[d]; } | if (sm2() > 4) SET_UP",
        "inline unsigned long long seed() { static unsigned long long v; return v += 4; } template <class K> void "
        "go6(K k, int* p, long s) { cudaFuncSetAttribute(k, cudaFuncAttributeMaxDynamicSharedMemorySize, 9); k<<<1, "
        "1>>>(p + s); } | go6(kernel<int>, p, seed());",
        "template <class K> void ens3(K f, int n) { static std::map<const void*, int> v; int& limit = v[(const "
        "void*)f]; if (n > limit) { cudaFuncSetAttribute(f, cudaFuncAttributeMaxDynamicSharedMemorySize, n); limit = "
        "n; } } | ens3(kernel<int>, n);",
        "inline int* scratch() { static int* v; if (!v) cudaMallocHost(&v, 8); return v; } | int* w = scratch(); if "
        "(!w) return; w[0] = n; SET_UP",
        "inline const void* one_f() { static const float v = query(0); return &v; } bool scale(const void*&); | "
        "const void* a = one_f(); if (scale(a)) SET_UP",
        "inline bool big() { static int v = -1; if (v < 0) cudaDeviceGetAttribute(&v, "
        "cudaDevAttrMaxRegistersPerBlock, 0); return v > 9; } | if (big()) SET_UP",
        "struct D1 { int smem; bool have; void init1() { if (have) return; smem = query(0); have = true; } }; inline "
        "D1 v; | v.init1(); if (v.smem > n) SET_UP",
        "using Key = std::pair<int, const void*>; inline void ens4(const void* k, int n) { static std::map<Key, int> "
        "v; Key key{n, k}; if (v.find(key) == v.end()) { cudaFuncSetCacheConfig(k, cudaFuncCachePreferL1); v[key] = "
        "1; } } | ens4((const void*)kernel<int>, n);",
        "struct St { long blocks, launches; static St& get() { static St v; return v; } }; | int o; OCC(o) "
        "St::get().blocks += o; use(p + ++St::get().launches);",
        "inline int sm3() { static int c[8]; static std::once_flag v[8]; int d = current_device(); "
        "std::call_once(v[d], [&] { cudaDeviceProp q; cudaGetDeviceProperties(&q, d); c[d] = q.major; }); return "
        "c[d]; } | if (sm3() > 8) SET_UP",
        "inline const int v = query(0); inline int prep4() { int n = 1; SET_UP return n; } inline const int w = "
        "prep4(); | use(p + v + w); LAUNCH",
        "static std::vector<const void*> v; auto k = (const void*)kernel<int>; if (std::find(v.begin(), v.end(), k) "
        "== v.end()) { SET_UP v.push_back(k); } LAUNCH",
        "static const void* v; if (v != (const void*)kernel<int>) { SET_UP v = (const void*)kernel<int>; } LAUNCH",
        "inline int* spare(int n) { static int* v; static int size; if (n > size) { cudaMalloc(&v, n); size = n; "
        "} return v; } template <class T> __global__ void only(T*) {} | int* w = spare(n); if (!w) return; "
        "static bool once; if (!once) { cudaFuncSetCacheConfig((const void*)only<int>, cudaFuncCachePreferL1); "
        "once = true; } only<int><<<1, 1>>>(w);",
        "inline bool v; | if (v) SET_UP kernel<int><<<1, 1, v ? n : 0>>>(p);",
        "inline bool v; | if (!v) SET_UP kernel<int><<<1, 1, v ? 0 : n>>>(p);",
        "inline int v; | if (v != 0) SET_UP kernel<int><<<1, 1, v>>>(p);",
        "inline int v; | if (v > 48) SET_UP cudaLaunchKernel((const void*)kernel<int>, 1, 1, (void**)&p, v, 0);",
        "inline bool v; | if (v) { SET_UP kernel<int><<<1, 1, n>>>(p); } else LAUNCH",
        "inline bool v; | if (v) cudaFuncSetCacheConfig(kernel<int>, cudaFuncCachePreferL1); LAUNCH",
        "namespace props { inline cudaDeviceProp v; } | if (props::v.major > 7) SET_UP LAUNCH",
        "inline int v; | cudaLaunchConfig_t c{}; c.dynamicSmemBytes = v; "
        "if (v > 48) SET_UP cudaLaunchKernelEx(&c, kernel<int>, p);",
    ],
    "own": [
        "struct W { void f(int) {} }; | W w; std::invoke(&W::f, w, n); static bool v; if (!v) { SET_UP v = true; } LAUNCH",
        "std::promise<void> done; static bool v; if (!v) { SET_UP v = true; } LAUNCH done.set_value();",
        "static std::vector<Fn> v; if (v.empty()) v.push_back(launch<1>); v[0](p);",
        "static Fn v; if (!v) v = n ? launch<1> : launch<2>; v(p);",
        "static const Fn v = n ? launch<1> : launch<2>; v(p);",
        "static const auto v = pick(n); v(p);",
        "static Fn v; if (!v) v = [](int* p) { LAUNCH }; v(p + n), use((void*)v);",
        "static Fn f; static bool v; if (!v) { f = pick(n); v = true; } f(p);",
        "static Fn f; static std::once_flag v; std::call_once(v, [&] { f = pick(n); }); f(p);",
        "static bool v; if (v) return; v = true; SET_UP",
        "static bool v[8]; bool& done = v[n]; if (!done) { SET_UP done = true; }",
        "static int v; if (n > v) { SET_UP v = n; }",
        "static bool v[8]; bool* done = v + n; if (!*done) { SET_UP *done = true; }",
        "static Fn v; void (**slot)(int*) = &v; if (!*slot) *slot = launch<1>; v(p);",
        "static int v; static std::mutex m; bool grow = false; { std::lock_guard<std::mutex> held(m); if (n > v) { v "
        "= n; grow = true; } } if (grow) SET_UP",
        "static bool v; int size = 0; if (!v) { size = n; v = true; } if (!size) return; SET_UP",
        "auto k = kernel<int>; static bool v = (set_up((const void*)k), true); use(p + v);",
        "static bool v; if (!v) fill<<<1, 1>>>(n), v = true; LAUNCH",
        "static int sms; static bool v; if (!v) { cudaGetDevice(&sms); SET_UP v = true; } use(p + sms);",
        "static bool v[16] = {false}; const int id = current_device(); if (!v[id]) { OK(SET_UP) v[id] = true; } LAUNCH",
        "static std::atomic<bool> v{false}; if (!v.exchange(true)) OK(SET_UP)",
        "static std::once_flag v; std::call_once(v, [&] { OK(SET_UP) }); LAUNCH",
        'static const cudaError_t v = SET_UP if (v != cudaSuccess) throw std::runtime_error("a"); LAUNCH',
        "static const int v = [] { int o; OCC(o) return o; }(); kernel<int><<<v, 1>>>(p);",
        "static int v = -1; if (v < 0) { OK(OCC(v)) } kernel<int><<<v, 1>>>(p);",
        "static int v; if (!v) { int o, s; OCC(o) cudaDeviceGetAttribute(&s, cudaDevAttrMultiProcessorCount, 0); v = "
        "o * s; } kernel<int><<<v, 1>>>(p);",
        "static unsigned long v; if (!(v >> n & 1)) { SET_UP v |= 1ul << n; }",
        "static bool cudaReady; static bool v; if (!v) { auto e = SET_UP if (e != cudaSuccess) return; v = true; } "
        "LAUNCH",
        "static const Fn v[] = {launch<1>, launch<2>}; v[n](p);",
        "static const std::map<int, Fn> v = {{1, launch<1>}, {2, launch<2>}}; v.at(n)(p);",
        "static thread_local bool v; v || (set_up((const void*)kernel<int>), v = true);",
        "inline void prep(int n) { SET_UP } | static bool v = (prep(n), true); (void)v; LAUNCH",
        "struct Fo { void operator()(int* p, int n) { static bool v; if (!v) { SET_UP v = true; } LAUNCH } }; | "
        "Fo{}(p, n);",
        "struct Fi { __forceinline__ static void go7(int n) { static bool v; if (!v) { SET_UP v = true; } } }; | "
        "Fi::go7(n);",
        "static int v; switch (v) { case 0: SET_UP v = 1; break; default: break; }",
        "static bool v; while (!v) { SET_UP v = true; }",
        "static int v = -1; int d = current_device(); if (v != d) { SET_UP v = d; }",
        "static bool v; static int cap; if (!v || n > cap) { SET_UP v = true; cap = n; }",
        "static Fn v; if (!v) { float best = 1e9; for (Fn f : {launch<1>, launch<2>}) { f(p); float t = query(0); if "
        "(t < best) { best = t; v = f; } } } v(p);",
        "static void* v; if (!v) cudaGetSymbolAddress(&v, table); use(v);",
        "static bool v; if (!v) { cudaMemcpyToSymbol(table, p, 4); v = true; } LAUNCH",
        "static bool v = true; if (v) { v = false; SET_UP }",
        "static bool v; auto prep = [&] { SET_UP }; if (!v) { prep(); v = true; }",
        "static bool v; if (!std::exchange(v, true)) SET_UP",
        "static cudaFuncAttributes v; static bool have; if (!have) { cudaFuncGetAttributes(&v, kernel<int>); have = "
        "true; } use(p + v.numRegs);",
        "static bool v; if (v) { LAUNCH return (void)cudaGetLastError(); } SET_UP v = true; LAUNCH",
        "static bool v; if (not v and cudaFuncSetCacheConfig(kernel<int>, cudaFuncCachePreferL1)) std::abort(); v = "
        "true;",
        "static bool v; cudaError_t e = cudaSuccess; if (!v) { e = SET_UP if (e != cudaSuccess) return; v = true; } "
        "LAUNCH",
        "static bool v; v = v || cudaFuncSetCacheConfig(kernel<int>, cudaFuncCachePreferL1) == cudaSuccess; LAUNCH",
        "static int v; if (!v) { cudaLaunchConfig_t c{}; c.gridDim = n; cudaOccupancyMaxActiveClusters(&v, "
        "kernel<int>, &c); } use(p + v);",
        "static bool v; if (!v) { if (n > 9) std::abort(); if (query(0) >= 80) SET_UP v = true; }",
        "inline int bytes(int n) { return n * query(0); } | static bool v; if (!v) { n = bytes(n); SET_UP v = true; }",
        "static std::atomic<unsigned long> v{0}; int d; cudaGetDevice(&d); if (!(v.load(std::memory_order_acquire) "
        ">> d & 1)) { SET_UP v.fetch_or(1ul << d); } LAUNCH",
        "static std::bitset<64> v; if (!v.test(n)) { SET_UP v.set(n); }",
        "static std::set<int> v; if (v.insert(n).second) SET_UP",
        "static std::unordered_map<int, int> v; if (!v.count(n)) { int o; OCC(o) v[n] = o; } use(p + v[n]);",
        "static int v; if (n > v) SET_UP v = std::max(v, n);",
        "static std::array<bool, 8> v; if (!v[0]) { SET_UP std::fill(v.begin(), v.end(), true); }",
        "static bool v[2]; std::for_each(v, v + 2, [&](bool& b) { if (!b) { SET_UP b = true; } });",
        "static std::atomic<int> v{-1}; int d = current_device(); if (v.load() != d) { SET_UP v.store(d); }",
        "static std::atomic<bool> v; bool was = false; if (v.compare_exchange_strong(was, true)) SET_UP",
        "static bool v; int rc = query(0); if (rc) return; if (!v) { auto e = SET_UP if (e != cudaSuccess) { rc = 1; "
        "return; } v = true; } LAUNCH",
        "struct Mk { bool& b; ~Mk() { b = true; } }; | static bool v; Mk m{v}; if (!v) SET_UP",
        "struct C7 { bool& flag; }; | static bool v; C7 c{v}; if (!c.flag) { SET_UP c.flag = true; }",
        "inline bool ens7(int n) { static bool v; if (v) return true; auto e = SET_UP if (e) return false; v = true; "
        "return true; } | if (ens7(n)) LAUNCH",
        "inline cudaError_t ens8(int n) { static bool v; if (v) return cudaSuccess; v = true; return SET_UP } | "
        "OK(ens8(n);) LAUNCH",
        "static int v; if (v++ == 0) set_up((const void*)kernel<int>); BY_ADDRESS",
        "static bool v; if (!v) set_up((const void*)Traits::entry), v = true;",
        "struct M { Fn f; }; inline void choose(M& m) { m.f = launch<2>; } | static M v; if (!v.f) choose(v); v.f(p);",
        "inline auto lam = [](int n) { static bool v; if (!v) { SET_UP v = true; } }; | lam(n);",
        "static bool v; if (v) { if (n < 9) return; v = false; } SET_UP v = true;",
        "struct C4 { bool ok; template <class F> void with(F f) { f(ok); } }; | static C4 v; v.with([&](bool& b) { "
        "if (!b) { SET_UP b = true; } });",
        "struct C8 { bool need; C8(bool& f) : need(!f) { f = true; } ~C8() { int n = 1; if (need) SET_UP } }; | "
        "static bool v; C8 c(v);",
        "static int v; int max_id = 4; if (v == 0) SET_UP v = (v + 1) % max_id;",
        "struct Mu { mutable bool ok; }; | static const Mu v{query(0) > 0}; if (!v.ok) { SET_UP v.ok = true; }",
        "template <bool B> void with(int* p) { int n = 1; if (B) SET_UP LAUNCH } | static bool v; Fn all[] = "
        "{with<true>, with<false>}; all[v](p); v = true;",
        "struct E1 { bool need; void init2(int n) { if (need) SET_UP } }; | static bool v; E1 e{!v}; e.init2(n); v = "
        "true;",
        "static std::map<const void*, int> v; if (v.empty()) { SET_UP v[(const void*)kernel<int>] = n; }",
        "inline bool ens5(int n) { static bool v; if (v) return false; SET_UP v = true; return true; } | if "
        '(ens5(n)) puts("a");',
        "static int v; switch (v) { case 0: SET_UP v = 1; [[fallthrough]]; default: LAUNCH }",
        "static int v; for (; v < 1; ++v) SET_UP LAUNCH",
        "struct Gd { bool& f; bool need = !f; ~Gd() { f = true; } }; | static bool v; Gd g{v}; if (g.need) SET_UP",
        "static bool v; Fn k = kernel<int>; if (n) { k = fill_in<int>; if (!v) { cudaFuncSetCacheConfig(k, "
        "cudaFuncCachePreferL1); v = true; } } k<<<1, 1>>>(p);",
        "void check(int); | static bool v; if (!v) { auto e = SET_UP check(e); v = true; } LAUNCH",
        "struct Logger { void say(int); }; | static bool v; if (!v) { Logger().say(n); SET_UP v = true; } LAUNCH",
        "static bool v; try { if (!v) { auto e = SET_UP if (e) throw 1; v = true; } LAUNCH } catch (int) { return; }",
        "static bool v; std::function<void()> f = [&] { if (!v) { SET_UP v = true; } }; f(); LAUNCH",
        "static bool v; LAUNCH if (cudaGetLastError() != cudaSuccess && !v) { SET_UP v = true; }",
        "struct C5 { const char* name; const void* f; }; inline void go5(const C5& d) { static std::set<std::string> "
        'v; if (v.insert(d.name).second) cudaFuncSetCacheConfig(d.f, cudaFuncCachePreferL1); } | go5({"k", (const '
        "void*)kernel<int>});",
        "static int v; if (!v) { int o; OCC(o) if (o > 2) v = 1024; else v = 256; } kernel<int><<<1, v>>>(p);",
        "static bool have; static int v; if (!have) { int o; OCC(o) if (o > 2) v = 64; have = true; } use(p + v);",
        "static const bool v = [] { cudaFuncAttributes a; return !cudaFuncGetAttributes(&a, (void*)kernel<int>); }(); "
        "if (v) LAUNCH",
        "static void* v; if (!v) cudaGetSymbolAddress(&v, table); cudaMemset(v, 0, 4); LAUNCH",
        "static bool v; if (!v) { void* d; cudaGetSymbolAddress(&d, table); cudaMemset(d, 0, 4); v = true; } LAUNCH",
        "inline void named(const char* name, const void* k) { static std::set<std::string> v; "
        "if (v.insert(name).second) cudaFuncSetCacheConfig(k, cudaFuncCachePreferL1); } | "
        'named("k", (const void*)kernel<int>);',
        "static std::map<int, Fn> v; Fn& f = v[n]; if (!f) f = launch<2>; f(p);",
        "struct Pn { Fn f; int size; }; | static std::unordered_map<int, Pn> v; auto it = v.find(n); "
        "if (it == v.end()) it = v.emplace(n, Pn{kernel<int>, n}).first; "
        "it->second.f<<<1, 1, it->second.size>>>(p);",
        "static std::map<int, std::function<void(int*)>> v = {{1, [](int* p) { LAUNCH }}}; v.at(n)(p);",
        "struct Sh { int grid; size_t size; }; | static std::map<int, Sh> v; auto it = v.find(n); "
        "if (it == v.end()) { int o; OCC(o) it = v.emplace(n, Sh{o, 8}).first; } "
        "kernel<int><<<it->second.grid, 1, it->second.size>>>(p);",
        "static bool v; if (!v) { if (n > 9) return; SET_UP v = true; } LAUNCH",
        "static bool v; if (!v || n > 99) { if (n > 999) return; SET_UP v = true; } LAUNCH",
        "try { effect(); } catch (...) { static bool v; if (!v) { SET_UP v = true; } LAUNCH }",
        "static bool v; for (;;) { if (!v) { SET_UP v = true; } LAUNCH }",
        '__attribute__((optimize("O3"))) inline int twice(int n) { return 2 * n; } | static bool v; '
        "if (!v) { n = twice(n); SET_UP v = true; } LAUNCH",
        "jmp_buf back; | if (setjmp(back)) return; static bool v; if (!v) { SET_UP v = true; } LAUNCH",
        '__attribute__((optimize("O3"))) inline void fast(int* p, int n) { static bool v; '
        "if (!v) { SET_UP v = true; } LAUNCH } | fast(p, n);",
        "static bool v; if (!v) { int t[4]; for (int i = 0; i < 4; ++i) t[i] = sin(n * i) + tanhf(n) + erf(n); "
        "cudaMemcpyToSymbol(table, t, 16); v = true; } LAUNCH",
        'static const int v = [] { const char* s = std::getenv("N"); int n = s ? std::stoi(s) : 9; '
        "SET_UP return n; }(); kernel<int><<<1, 1, v>>>(p);",
        "static bool v; if (!v) { int was; cudaGetDevice(&was); for (int d = 0; d < n; ++d) { cudaSetDevice(d); "
        "SET_UP } cudaSetDevice(was); v = true; } LAUNCH",
        "static std::vector<bool> v(8); if (!v[n]) { SET_UP v[n] = true; } LAUNCH",
        "inline int most() { static int m = [] { int x; OCC(x) return x; }(); return m; } | "
        "static std::map<int, int> v; auto it = v.find(n); if (it == v.end()) it = v.emplace(n, most()).first; "
        "kernel<int><<<1, it->second>>>(p);",
    ],
    "refused": [
        "inline int first(int o) { static const int v = o; return v; } | "
        "static int grid; if (!grid) { int o; OCC(o) grid = first(o); } kernel<int><<<grid, 1>>>(p);",
        "static void* v; if (!v) { v = std::malloc(n); SET_UP } use(v);",
        "static void* w; static bool v; if (!v) { w = std::malloc(n); SET_UP v = true; } use(w);",
        "static bool v; if (!v) { LAUNCH v = true; }",
        "template <class T> struct S { static inline Fn v; }; | Fn& f = S<int>::v; if (!f) f = pick(n); f(p);",
        "inline Fn v; | if (!v) v = launch<1>; v(p + n), use((void*)v);",
        "inline Fn& slot() { static Fn v; return v; } | if (!slot()) slot() = pick(n); slot()(p);",
        "inline bool fresh() { static bool v[9]; bool was = v[1]; v[1] = true; return !was; } | if (fresh()) SET_UP",
        "inline bool done() { static bool v; if (v) return true; v = true; return false; } | if (done()) return; "
        "SET_UP",
        "inline bool is_new(int d) { static std::set<int> v; return v.insert(d).second; } | if (is_new(n)) SET_UP",
        "struct C { int size, other; }; inline C& one() { static C v; return v; } inline void go(int n, C& c) { if "
        "(c.size < n) { SET_UP c.size = n; } } | go(n, one());",
        "inline std::once_flag v; | std::call_once(v, [&] { SET_UP });",
        "struct G { static inline std::once_flag v; }; | std::call_once(G::v, [&] { SET_UP });",
        "inline std::atomic<bool> v; | if (!v.exchange(true)) SET_UP",
        "inline bool v; | if (!v) SET_UP v = true;",
        "inline int prepare(int n) { SET_UP return n; } inline const int v = prepare(1); | use(p + v); LAUNCH",
        "struct H { bool ok; void ensure(int n) { if (!this->ok) { SET_UP ok = true; } } void start(int n) { "
        "ensure(n); } }; inline H v; | v.start(n);",
        "struct I { std::once_flag once; static I& the() { static I v; return v; } void begin(int n) { "
        "std::call_once(once, [&] { SET_UP }); } }; | I::the().begin(n);",
        "struct J { bool ok; static J& only() { static J v; return v; } }; | auto& j = J::only(); if (!j.ok) { "
        "SET_UP j.ok = true; }",
        "struct K { Fn f; void apply(int* p) { if (!f) f = launch<2>; f(p); } }; inline K& lazy() { static K v; "
        "return v; } | lazy().apply(p);",
        "struct L { Fn f; void offer(Fn g) { if (!f) f = g; } }; inline L& held() { static L v; return v; } | "
        "held().offer(launch<2>); held().f(p);",
        "static bool v; if (!v) { SET_UP effect(); v = true; }",
        "static bool v; if (!v) { SET_UP cudaMemset(p, 0, 4); v = true; }",
        "inline int total; inline void both(int n) { SET_UP total = 0; } | static bool v; if (!v) { both(n); v = "
        "true; }",
        "struct A1 { bool ok; bool is() const { return ok; } void mark() { ok = true; } }; inline A1& a1() { static "
        "A1 v; return v; } | if (!a1().is()) { SET_UP a1().mark(); }",
        "struct A2 { bool ok; }; inline A2* a2() { static A2 v; return &v; } | A2* s = a2(); bool* f = &s->ok; if "
        "(!*f) { SET_UP *f = true; }",
        "struct A3 { std::set<int> seen; }; inline A3& a3() { static A3* v = new A3; return *v; } | if "
        "(!a3().seen.count(n)) { SET_UP a3().seen.insert(n); }",
        "struct A4 { bool done; explicit operator bool() { bool w = done; done = true; return !w; } }; inline A4 v; "
        "| if (v) SET_UP",
        "struct A5 { bool first; A5(bool& f) : first(!f) { f = true; } }; inline bool v; | A5 t(v); if (t.first) "
        "SET_UP",
        "template <class F> void once6(bool& flag, F f) { if (!flag) { f(); flag = true; } } inline bool v; | "
        "once6(v, [&] { SET_UP });",
        "inline void need(bool& out) { static bool v; out = !v; v = true; } | bool b; need(b); if (b) SET_UP",
        "inline bool changed() { static int v = -1; int d = current_device(); bool c = v != d; v = d; return c; } | "
        "if (changed()) SET_UP",
        "inline int grow(int n) { static int v; int extra = 0; if (n > v) { extra = n - v; v = n; } return extra; } "
        "| if (grow(n)) SET_UP",
        "inline int ticket() { static int v; return v++; } inline void go8(bool first, int n) { if (first) SET_UP } "
        "| go8(ticket() == 0, n);",
        "inline std::map<int, Fn>& r3() { static std::map<int, Fn> v; return v; } | r3().emplace(n, launch<1>); "
        "r3().at(n)(p);",
        "inline std::map<int, Fn>& r4() { static std::map<int, Fn> v; return v; } | r4().try_emplace(n, "
        "launch<1>).first->second(p);",
        "inline std::map<int, std::function<void()>> v; | if (!v.count(n)) v[n] = [p] { LAUNCH }; v[n]();",
        "inline std::optional<int> v; | if (!v) { int o; OCC(o) v = o; } kernel<int><<<*v, 1>>>(p);",
        "struct A9 { Fn f; int calls; }; inline A9& a9() { static A9 v{launch<1>, 0}; return v; } | a9().calls++; "
        "a9().f(p);",
        "struct B1 { Fn f = launch<1>; int calls = 0; }; inline B1& b1() { static B1 v; return v; } | b1().calls++; "
        "b1().f(p);",
        "inline bool v; __forceinline__ void in2(int n) { if (!v) { SET_UP v = true; } } | in2(n);",
        "inline bool v; | auto once = [&](bool& f) { if (!f) { SET_UP f = true; } }; once(v);",
        'inline std::set<std::string> v; | if (v.insert("k").second) SET_UP',
        "struct B2 { bool ok; bool& flag() { return ok; } }; inline B2 v; | if (!v.flag()) { SET_UP v.flag() = true; }",
        "struct B3 { bool ok; }; inline B3 v; inline void set3(bool& b) { b = true; } | if (!v.ok) { SET_UP "
        "set3(v.ok); }",
        "inline bool v; inline bool is4() { return v; } inline void done4() { v = true; } | if (is4()) return; "
        "SET_UP done4();",
        "inline std::unique_ptr<int> v; | if (!v) { SET_UP v = std::make_unique<int>(1); }",
        "struct Pl { Pl(int n) { SET_UP } int x; }; inline std::map<int, std::unique_ptr<Pl>> v; | auto& e = v[n]; "
        "if (!e) e = std::make_unique<Pl>(n);",
        "struct Pm { Pm(int n) { SET_UP } int x; }; inline std::map<int, Pm> v; | v.try_emplace(n, n);",
        "static cudaStream_t v; if (!v) { cudaStreamCreate(&v); SET_UP } kernel<int><<<1, 1, 0, v>>>(p);",
        "inline std::vector<char> v(8); | if (!v[n]) { SET_UP v[n] = 1; }",
        "struct B5 { bool ok; }; inline B5 v; | void* q = &v; if (!static_cast<B5*>(q)->ok) { SET_UP ((B5*)q)->ok = "
        "true; }",
        "struct B6 { bool d; template <class F> void operator()(F f) { if (!d) f(); d = true; } }; inline B6 v; | "
        "v([&] { SET_UP });",
        "struct B7 { bool a[4]; bool& operator[](int i) { return a[i]; } }; inline B7 v; | if (!v[n]) { SET_UP v[n] "
        "= true; }",
        "inline bool v; struct B8 { int n; ~B8() { if (!v) SET_UP v = true; } }; | B8 g{n};",
        "inline bool cudaFirst() { static bool v; bool w = v; v = true; return !w; } | if (cudaFirst()) SET_UP",
        "inline bool v[4]; | for (bool& b : v) if (!b) { SET_UP b = true; }",
        "inline std::atomic_flag v = ATOMIC_FLAG_INIT; | if (!v.test_and_set()) SET_UP",
        "inline int v; inline bool take(int& x) { return !x++; } | const bool go = take(v); int bytes = go ? n : 0; "
        "if (bytes) SET_UP",
        "struct B9 { bool ok; void operator()(int n) { if (!ok) { SET_UP ok = true; } } }; inline B9& b9() { static "
        "B9 v; return v; } | b9()(n);",
        "inline std::map<int, bool> v; | try { (void)v.at(n); } catch (const std::out_of_range&) { SET_UP v[n] = "
        "true; }",
        "inline void* w1; | static bool v; if (!v) { auto e = SET_UP if (!e) e = cudaMalloc(&w1, n); v = true; }",
        "inline void* w2; | static bool v; if (!v) { auto e = SET_UP if (e != cudaSuccess) return; else "
        "cudaMalloc(&w2, n); v = true; }",
        "inline void* w3; inline bool make_w3() { return !cudaMalloc(&w3, 8); } | static bool v; if (!v) { SET_UP if "
        "(!make_w3()) std::abort(); v = true; }",
        "void make_logits(); | static bool v; if (!v) { SET_UP make_logits(); v = true; }",
        "static bool v; if (!v) { SET_UP if (!start_up()) std::abort(); v = true; }",
        "inline std::map<int, bool> v; | auto it = v.emplace(n, false).first; if (!v[n]) { SET_UP it->second = true; }",
        "struct C1 { bool ok; }; inline C1& c1() { static C1 v; return v; } inline void go1(int n, C1& c = c1()) { "
        "if (!c.ok) { SET_UP c.ok = true; } } | go1(n);",
        "struct C2 { bool ok; }; inline C2& c2() { static C2 v; return v; } struct P2 { C2& c; P2() : c(c2()) {} "
        "void exec(int n) { if (!c.ok) { SET_UP c.ok = true; } } }; | P2().exec(n);",
        "struct C3 { int size; }; inline void c3(C3** out) { static C3 v; *out = &v; } | C3* h; c3(&h); if (h->size "
        "< n) { SET_UP h->size = n; }",
        "inline int v; struct C6 { int id; C6() : id(v++) {} void exec6(int n) { if (id == 0) SET_UP } }; | C6 c; "
        "c.exec6(n);",
        "struct C9 { bool a; }; inline C9 v; | auto m = &C9::a; if (!(v.*m)) { SET_UP v.*m = true; }",
        "static long v; int max_blocks; OCC(max_blocks) long at = v; v = at + max_blocks; use(p + at);",
        "inline unsigned mark1(int d) { static unsigned v; unsigned before = v; v |= 1u << d; return before; } | if "
        "(!(mark1(n) >> n & 1)) SET_UP",
        "inline int last1() { static int v = -1; int old = v; v = current_device(); return old; } | if (last1() != "
        "current_device()) SET_UP",
        "inline bool moved() { static int v = -1, now = -1; v = now; now = current_device(); return v != now; } | if "
        "(moved()) SET_UP",
        "inline int v; inline void refresh() { v = current_device(); } | int old = v; refresh(); if (old != v) SET_UP",
        "inline bool cold1() { static bool v; bool was = v; v = true; return !was; } struct E2 { bool cold = "
        "cold1(); void init3(int n) { if (cold) SET_UP } }; | E2 e; e.init3(n);",
        "inline bool cold2() { static int v; return !v++; } inline void prep2(int n, bool cold = cold2()) { if "
        "(cold) SET_UP } | prep2(n);",
        "static int v = -1; if (v < 0) SET_UP if (v == 2) v = 3; else v = 2; use(p + v);",
        "inline bool cold3() { static bool v = true; return std::exchange(v, false); } | if (cold3()) SET_UP",
        "inline int last2() { static std::atomic<int> v{-1}; return v.exchange(current_device()); } | if (last2() != "
        "current_device()) SET_UP",
        "struct G1 { G1() { int n = 1; SET_UP } }; template <class Op> Op& the1() { static Op* v; if (!v) v = new "
        "Op; return *v; } | the1<G1>();",
        "struct G2 { G2() { int n = 1; SET_UP } }; using A2 = G2; inline A2 v; | use(&v); LAUNCH",
        "struct G3 { G3() { int n = 1; SET_UP } }; inline std::optional<G3> v; | if (!v) v.emplace();",
        "struct G4 { bool ok = !cudaFuncSetCacheConfig(kernel<int>, cudaFuncCachePreferL1); }; inline G4 v{}; | "
        "use(&v); LAUNCH",
        "inline void ens6(int n, bool& fresh) { static bool v; fresh = !v; if (!v) SET_UP v = true; } | bool b; "
        "ens6(n, b); if (b) effect();",
        "inline void cold4() { static bool v; if (v) throw 1; v = true; } | try { cold4(); SET_UP } catch (int) {}",
        "inline int v; struct Fs { bool f; Fs() : f(!v) { v = 1; } explicit operator bool() const { return f; } }; | "
        "if (Fs first{}) SET_UP",
        "inline long advance(int by) { static long v; return v += by; } | int o; OCC(o) use(p + advance(o));",
        "inline int claim() { static int v; return v++; } inline void must(bool b) { if (!b) throw 1; } | try { "
        "must(claim() == 0); SET_UP } catch (int) {} LAUNCH",
        "inline bool v; struct Ge { bool need = !v; ~Ge() { v = true; } }; | Ge g; if (g.need) SET_UP",
        "inline int v; | if (v < 3) ++v; if (v == 1) SET_UP",
        "inline int calls; inline bool v; | if (calls++ > 0) v = true; if (!v) SET_UP",
        "inline bool v; inline void warm(int* p, int n) { if (!v) { SET_UP LAUNCH v = true; } } | warm(p, n); LAUNCH",
        "static cudaGraphExec_t v; if (!v) { cudaGraph_t g; cudaStreamBeginCapture(0, cudaStreamCaptureModeGlobal); "
        "LAUNCH cudaStreamEndCapture(0, &g); cudaGraphInstantiate(&v, g, 0); } cudaGraphLaunch(v, 0);",
        "struct Ba { virtual void on(int n) { } }; struct De : Ba { void on(int n) override { SET_UP } }; inline "
        "bool v; | De d; Ba& b = d; if (!v) b.on(n); v = true;",
        "inline int smem(int d) { static std::map<int, int> v; auto it = v.find(d); if (it != v.end()) return "
        "it->second; int x; cudaDeviceGetAttribute(&x, cudaDevAttrMaxSharedMemoryPerBlockOptin, d); v[d] = x; return "
        "x; } | if (n > smem(0)) return; SET_UP LAUNCH",
        "struct On { bool done; void call(const std::function<void()>&); }; | static On v; "
        "v.call([n] { SET_UP }); LAUNCH",
        "void run_once(bool&, void (*)()); | static bool v; run_once(v, [] { int n = 1; SET_UP }); LAUNCH",
        "void set_up_once(bool*, const void*); | static bool v; set_up_once(&v, (const void*)kernel<int>); LAUNCH",
        'static int v; if (v++ == 0) SET_UP printf("%d", v);',
        "static std::map<int, cudaGraphExec_t> v; if (!v.count(n)) { cudaGraph_t g; "
        "LAUNCH cudaStreamEndCapture(0, &g); cudaGraphInstantiate(&v[n], g, 0); } cudaGraphLaunch(v[n], 0);",
        "void* get_scratch(int); | static bool v; if (!v) { void* w = get_scratch(n); "
        "cudaMemcpyToSymbol(table, &w, 8); v = true; }",
        "struct Graph { void* state; bool is_ready() const; void capture_begin(), capture_end(), replay(); }; | "
        "static Graph v; if (!v.is_ready()) { v.capture_begin(); LAUNCH v.capture_end(); } v.replay();",
        "cudaGraphExec_t endCapture(); | static cudaGraphExec_t v; if (!v) { effect(); LAUNCH v = endCapture(); "
        "} cudaGraphLaunch(v, 0);",
        "inline int v; | if (v == 0) SET_UP kernel<int><<<1, 1, n>>>(p + v);",
        "inline int v; | if (v == 0) SET_UP kernel<int><<<1, 1, n + 4 * v>>>(p);",
        "inline long v; | if (!v) SET_UP kernel<int><<<1, 1, v>>>(p);",
        "struct Fr { bool first; }; inline Fr& frame() { static Fr v; return v; } | "
        "if (frame().first) cudaMemcpyToSymbol(table, p, 4); LAUNCH",
        "inline long v; | if (!v) SET_UP cudaLaunchKernel((const void*)kernel<int>, v + 1, 1, (void**)&p, n, 0);",
        "static bool v; if (!v) { cudaSetDevice(0); SET_UP v = true; } LAUNCH",
        "namespace device { inline bool v; } | if (!device::v) SET_UP LAUNCH",
    ],
}
