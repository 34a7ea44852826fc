# Builds GoogleTest from its sources. Paths start at the folder that was found.
defaults: {std: c++17, include_dirs: googletest}

targets:
  gtest:
    kind: static_library
    sources: googletest/src/gtest-all.cc
    public: {system_include_dirs: googletest/include, deps: threads}
  gtest_main: {kind: static_library, sources: googletest/src/gtest_main.cc, public: {deps: gtest}}
