"""A seeded random project and random changes to it. Each program prints a sum of everything that went into it."""

import json
import os
import random

import fake_runtimes

# The late one also writes a header that it does not declare. Either can be made to fail halfway, or to wait.
GENERATOR = r"""
read -r value < "$2"
value=$((value + %d))
printf '#define LATE 0\n#define EARLY 0\n' > "$3"
[ -z "$MODEL_FAIL" ] || exit 1
if [ -n "$MODEL_GATE" ]; then
    : > "$MODEL_GATE.arrived"
    while [ -e "$MODEL_GATE" ]; do sleep 0.01; done
fi
if [ "$1" = late ]; then
    echo "#define UNDECLARED $value" > "${3%%/*}/undeclared.h"
    printf '#include "h0.h"\n#include "undeclared.h"\n#define LATE (UNDECLARED + H0)\n' > "$3"
else
    echo "#define EARLY $value" > "$3"
fi
"""
PACKAGE = "Name: x\nDescription: x\nVersion: 1\n%s\n"
# A wrapper that every GPU source shares. The stand-in runtime prints the arch of the kernel that it launches.
LAUNCH = """
#ifndef LAUNCH
#define LAUNCH
#ifdef __HIP__
struct dim3 { unsigned x, y, z; dim3(unsigned n) : x(n), y(1), z(1) {} };
extern "C" int hipConfigureCall(dim3, dim3, unsigned long = 0, void* = 0), hipLaunchKernel(const void*, dim3, dim3, void**, unsigned long, void*);
extern "C" int __hipPushCallConfiguration(dim3, dim3, unsigned long = 0, void* = 0);
#endif
template <class T> __attribute__((global)) void kernel(T* p) { *p = 1; }
template <class T> __attribute__((noinline)) void launch(T* p) { kernel<<<1, 1>>>(p); }
#endif
"""
MAIN = """
#include <stdio.h>
long total;
int main(int n, char** v) { printf("%ld %c", total + LEVEL, fgetc(fopen(v[1], "r"))); }
"""
GPU = {
    "cu": ("__CUDA_ARCH__", ["80", "90", "80,90", "80,90"], fake_runtimes.CUDA),
    "hip": ("__HIP_DEVICE_COMPILE__", ["gfx908", "gfx90a", "gfx908,gfx90a", "gfx908,gfx90a"], fake_runtimes.HIP),
}
HEADERS = 5


class RandomProject:
    def __init__(self, project, seed, extension="c", recipes=3):
        self.project, self.random, self.extension = project, random.Random(seed), extension
        self.sources, self.serial, self.settings = [], 0, {}
        self.parts = []
        files = {f"include/h{n}.h": self._header(n) for n in range(HEADERS)}
        files |= {"gen.sh": GENERATOR % 0, "early.txt": "1", "late.txt": "2", "main.c": MAIN, "notes.md": ""}
        files |= {"include/device.h": "#define DEVICE 1000001\n", "buildpy.yaml": self._root()}
        files |= {f"variants/{name}/variant.h": f"#define VARIANT {self._number()}\n" for name in "abc"}
        files |= {"pc/top.pc": PACKAGE % "Requires: low", "pc/low.pc": PACKAGE % "Cflags: -DPACKAGE=1"}
        files |= {"vendor/vendored.h": "#define VENDORED 1\n", "data/value.txt": "0", "include/launch.h": LAUNCH}
        if extension in GPU:
            files["runtime.cpp"] = GPU[extension][2]
        project.write(files).link({"include/variant.h": "../chosen/variant.h", "chosen": "variants/a"})
        project.env["PKG_CONFIG_PATH"] = "pc"
        for _ in range(recipes):
            self.add_recipe()
        if extension in GPU:
            self.settings["--archs"] = GPU[extension][1][2]

    def _number(self):
        return self.random.randrange(1000)

    def _archs(self):
        return GPU[self.extension][1][:2] if self.extension in GPU else []

    def _header(self, n):
        lower = [m for m in range(n) if self.random.random() < 0.3]
        includes = "".join(f'#include "h{m}.h"\n' for m in lower)
        return f"#ifndef GUARD{n}\n#define GUARD{n}\n{includes}#undef H{n}\n#define H{n} ({self._number()}{''.join(f' + H{m}' for m in lower)})\n#endif\n"

    def _source(self):
        macros = self.random.sample([*(f"H{n}" for n in range(HEADERS)), "EARLY", "LATE", "VARIANT", "VENDORED"], 3)
        includes = "".join(f'#include "{macro.lower()}.h"\n' for macro in macros)
        text = f"{includes}extern long total;\n"
        self.serial += 1  # in names, so that sources can share a batch
        text += f"__attribute__((constructor)) static void add{self.serial}(void) {{ total += {self._number()} + PART + PACKAGE + {' + '.join(macros)}; }}\n"
        if self.extension in GPU:
            text += f'#ifdef {GPU[self.extension][0]}\n#include "device.h"\n#else\n#define DEVICE 0\n#endif\n'
            text += f"__attribute__((device)) unsigned mark{self.serial}[] = {{0x4b52414d, DEVICE}};\n"
            # It prints its name, and the arch of the kernel that it launches.
            text += '#include "launch.h"\nextern "C" int printf(const char*, ...);\n'
            text += f'__attribute__((destructor)) static void run{self.serial}() {{ printf("\\n%s ", __FILE__); launch<int>(0); }}\n'
        return text

    def _root(self):
        run = ["sh", "gen.sh", "${{ name }}", "${{ inputs }}", "${{ outputs }}"]
        command = {"kind": "command", "run": run, "inputs": "${{ name }}.txt", "outputs": "${{ name }}.h"}
        return json.dumps(
            {
                "options": {"level": {"type": "int"}, "extra": {"default": True}},
                "include": "part*",
                "defaults": {"include_dirs": ["front", "include"], "hip_flags": "-nogpuinc"},  # HIP's headers cost time
                "filters": [
                    {"match": "*_{dtype}.*"},
                    {"match": "*_extra.*", "when": "extra"},
                    *({"match": f"*_only{arch}.*", "archs": arch} for arch in self._archs()),
                ],
                "targets": {
                    "early": {**command, "at": "configure"},
                    "late": command,
                    "package": {"kind": "external", "find": {"pkg_config": "top"}},
                    "vendored": {
                        "kind": "external",
                        "find": {"path": "vendor", "public": {"system_include_dirs": "."}},
                    },
                },
            }
        )

    def _recipe(self, part):
        kind = self.random.choice(
            [{"kind": "static_library", "whole_archive": True}, {"kind": "object_library"}, {"kind": "shared_library"}]
        )
        library = {
            **kind,
            "sources": f"**/*.{self.extension}",
            "cuda_runtime": "shared",
            "defines": {"PART": self.random.randrange(3)},
            "deps": ["early", "late", "package", "vendored"],
        }
        # C needs no C++ library, and reading it would be most of each link's time.
        quick = {"link_flags": ["-nodefaultlibs"], "libs": "c"} if self.extension == "c" else {}
        library |= quick if kind["kind"] == "shared_library" else {}
        others = [f"lib_{other}" for other in self.parts if other < part and self.random.random() < 0.5]
        app = {
            "kind": "test",
            "sources": ["../main.c", *(["../runtime.cpp"] if self.extension in GPU else [])],
            "args": "${{ root_dir }}/data/value.txt",
            "defines": {"LEVEL": "${{ level }}"},
            **quick,
            "link_flags": ["-Wl,--no-as-needed", *quick.get("link_flags", ())],
        }
        targets = {
            f"lib_{part}": library | {"groups": f"has_{part}"},
            f"app_{part}": app | {"optional_deps": [f"lib_{part}", *others]},
        }
        return json.dumps({"targets": targets})

    def _name(self, part):
        self.serial += 1
        tags = ["", "", "_fp16", "_fp8", "_extra", *(f"_only{arch}" for arch in self._archs() * 2)]
        folder, tag = self.random.choice(["", "", "sub/"]), self.random.choice(tags)
        return f"{part}/{folder}s{self.serial}{tag}.{self.extension}"

    def add_recipe(self):
        if len(self.parts) < 4:
            part = f"part{len(self.parts)}"
            self.parts.append(part)
            self.project.write({f"{part}/buildpy.yaml": self._recipe(part)})
            self.add_source(part)

    def delete_recipe(self):
        if len(self.parts) > 1:
            self.project.write({f"{self.parts.pop()}/buildpy.yaml": None})

    def edit_recipe(self):
        part = self.random.choice(self.parts)
        self.project.write({f"{part}/buildpy.yaml": self._recipe(part)})

    def add_source(self, part=None):
        self.sources.append(self._name(part or self.random.choice(self.parts)))
        self.project.write({self.sources[-1]: self._source()})
        if len(self.sources) > (4 if self.extension in GPU else 9):
            self.delete_source()

    def edit_source(self):
        self.project.write({self.random.choice(self.sources): self._source()})

    def rename_source(self):
        old = self.sources.pop(self.random.randrange(len(self.sources)))
        self.sources.append(self._name(self.random.choice(self.parts)))
        new = self.project.write({}).root / self.sources[-1]
        new.parent.mkdir(exist_ok=True)
        (self.project.root / old).rename(new)

    def delete_source(self):
        if len(self.sources) > 1:
            self.project.write({self.sources.pop(self.random.randrange(len(self.sources))): None})

    def edit_header(self):
        n = self.random.randrange(HEADERS)
        self.project.write({f"include/h{n}.h": self._header(n)})

    def edit_device_header(self):
        self.project.write({"include/device.h": f"#define DEVICE {1_000_000 + self._number()}\n"})

    def edit_generator(self):
        name = self.random.choice(["gen.sh", "early.txt", "late.txt"])
        self.project.write({name: GENERATOR % self.random.randrange(2) if name == "gen.sh" else str(self._number())})

    def add_hiding_header(self):
        n, folder = self.random.randrange(HEADERS), self.random.choice(["front", *self.parts, "part0/sub"])
        self.project.write({f"{folder}/h{n}.h": f"#undef H{n}\n#define H{n} {self._number()}\n"})

    def delete_hiding_header(self):
        found = sorted(path for folder in ("front", "part?") for path in self.project.root.glob(f"{folder}/**/h?.h"))
        if found:
            self.project.write({self.random.choice(found): None})

    def edit_link(self):
        name = self.random.choice("abc")
        ways = [
            {"chosen": f"variants/{name}"},
            {"include/variant.h": f"../variants/{name}/variant.h"},
            {"include/variant.h": "../chosen/variant.h"},
        ]
        self.project.link(self.random.choice(ways))

    def edit_external(self):
        number = self._number()
        ways = [
            {"pc/low.pc": PACKAGE % f"Cflags: -DPACKAGE={number % 3}"},
            {"vendor/vendored.h": f"#define VENDORED {number}\n"},
        ]
        self.project.write(self.random.choice(ways))

    def edit_data(self):
        self.project.write({"data/value.txt": str(self._number() % 10)})

    def take_stock(self):
        """After git has changed the files."""
        root = self.project.root
        self.parts = sorted(path.parent.name for path in root.glob("part?/buildpy.yaml"))
        self.sources = sorted(os.path.relpath(path, root) for path in root.glob(f"part?/**/s*.{self.extension}"))

    def edit_notes(self):
        self.project.write({"notes.md": str(self._number())})

    def change_settings(self):
        choices = {"--dtypes": ["fp16", "fp8", "all"], "-Dlevel": ["0", "1"], "-Dextra": ["on", "off"]}
        if self.extension in GPU:
            choices["--archs"] = GPU[self.extension][1]
        name = self.random.choice(sorted(choices))
        self.settings[name] = self.random.choice(choices[name])
        self.project.configure(*self.arguments())

    def arguments(self):
        return [f"{name}={value}" for name, value in self.settings.items()]

    def change_files(self):
        """Make one random change, and return its name."""
        names = [name for name in dir(self) if name.startswith(("add_", "edit_", "delete_", "rename_"))]
        name = self.random.choice(names)
        getattr(self, name)()
        return name
