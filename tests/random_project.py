"""A seeded random project and random changes to it. Each program prints a sum of everything that went into it."""

import json
import random

GENERATOR = """
import pathlib, sys
value = int(pathlib.Path(sys.argv[2]).read_text()) + %d
pathlib.Path(sys.argv[3]).write_text(
    f'#include "h0.h"\\n#define LATE ({value} + H0)\\n' if sys.argv[1] == "late" else f"#define EARLY {value}\\n"
)
"""
MAIN = '#include <stdio.h>\nlong total;\nint main() { printf("%ld", total + LEVEL); }\n'
GPU = {
    "cu": ("__CUDA_ARCH__", ["80", "90", "80,90"]),
    "hip": ("__HIP_DEVICE_COMPILE__", ["gfx908", "gfx90a", "gfx908,gfx90a"]),
}
HEADERS = 5


class RandomProject:
    def __init__(self, project, seed, extension="c"):
        self.project, self.random, self.extension = project, random.Random(seed), extension
        self.sources, self.serial, self.settings = [], 0, {}
        self.parts = []
        files = {f"include/h{n}.h": self._header(n) for n in range(HEADERS)}
        files |= {"gen.py": GENERATOR % 0, "early.txt": "1", "late.txt": "2", "main.c": MAIN, "notes.md": ""}
        files |= {"include/device.h": "#define DEVICE 1000001\n", "buildpy.yaml": self._root()}
        project.write(files)
        for _ in range(3):
            self.add_recipe()
        if extension in GPU:
            self.settings["--archs"] = GPU[extension][1][0]

    def _number(self):
        return self.random.randrange(1000)

    def _header(self, n):
        lower = [m for m in range(n) if self.random.random() < 0.3]
        includes = "".join(f'#include "h{m}.h"\n' for m in lower)
        return f"#pragma once\n{includes}#define H{n} ({self._number()}{''.join(f' + H{m}' for m in lower)})\n"

    def _source(self):
        macros = self.random.sample([*(f"H{n}" for n in range(HEADERS)), "EARLY", "LATE"], 2)
        includes = "".join(f"#include <{macro.lower()}.h>\n" for macro in macros)
        text = f"{includes}extern long total;\n"
        text += f"__attribute__((constructor)) static void add(void) {{ total += {self._number()} + PART + {' + '.join(macros)}; }}\n"
        if self.extension in GPU:
            self.serial += 1
            text += f'#ifdef {GPU[self.extension][0]}\n#include "device.h"\n#else\n#define DEVICE 0\n#endif\n'
            text += f"__attribute__((device)) unsigned mark{self.serial}[] = {{0x4b52414d, DEVICE}};\n"
        return text

    def _root(self):
        run = ["${{ python }}", "gen.py", "${{ name }}", "${{ inputs }}", "${{ outputs }}"]
        command = {"kind": "command", "run": run, "inputs": "${{ name }}.txt", "outputs": "${{ name }}.h"}
        return json.dumps(
            {
                "options": {"level": {"type": "int"}, "extra": {"default": True}},
                "include": "part*",
                "defaults": {"include_dirs": "include", "hip_flags": "-nogpuinc"},  # HIP's headers only cost time
                "filters": [{"match": "*_{dtype}.*"}, {"match": "*_extra.*", "when": "extra"}],
                "targets": {"early": {**command, "at": "configure"}, "late": command},
            }
        )

    def _recipe(self, part):
        kind = self.random.choice(
            [{"kind": "static_library", "whole_archive": True}, {"kind": "object_library"}, {"kind": "shared_library"}]
        )
        library = {
            **kind,
            "sources": f"**/*.{self.extension}",
            "defines": {"PART": self.random.randrange(3)},
            "deps": ["early", "late"],
        }
        others = [f"lib_{other}" for other in self.parts if other < part and self.random.random() < 0.5]
        app = {
            "kind": "executable",
            "sources": "../main.c",
            "defines": {"LEVEL": "${{ level }}"},
            "link_flags": "-Wl,--no-as-needed",
        }
        targets = {
            f"lib_{part}": library | {"groups": f"has_{part}"},
            f"app_{part}": app | {"optional_deps": [f"lib_{part}", *others]},
        }
        return json.dumps({"targets": targets})

    def _name(self, part):
        self.serial += 1
        folder, tag = self.random.choice(["", "", "sub/"]), self.random.choice(["", "", "_fp16", "_fp8", "_extra"])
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
        name = self.random.choice(["gen.py", "early.txt", "late.txt"])
        self.project.write({name: GENERATOR % self.random.randrange(2) if name == "gen.py" else str(self._number())})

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
