# Builds Google Benchmark from its sources. Paths start at the folder that was fetched.
targets:
  benchmark:
    kind: static_library
    sources: "src/*.cc"
    exclude: src/benchmark_main.cc
    std: c++17
    defines: [HAVE_STD_REGEX, HAVE_STEADY_CLOCK]
    deps: threads
    public: {include_dirs: include, defines: BENCHMARK_STATIC_DEFINE}
