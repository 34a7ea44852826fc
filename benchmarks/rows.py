"""What is measured. Each public method of `Rows` gives the table's rows on one subject."""

import shutil
import sys
from collections.abc import Callable, Iterator
from functools import cache, cached_property, partial
from pathlib import Path

from benchmarks import budget, generate, growth
from benchmarks.measure import Sample, race, run
from benchmarks.table import Row, faster, megabytes, seconds, within
from benchmarks.tools import BUILDPY, RELEASE, Build, beside_release, builds, check_same
from benchmarks.unbuilt import pretend_built
from buildpy.toolchains import clang_offload

NAMES = (
    "configure",
    "reconfigure",
    "by_hand",
    "peak",
    "scale",
    "growth",
    "noop",
    "contents",
    "check",
    "affected",
    "rebuild",
    "clean",
    "startup",
    "memory",
    "hip",
    "release",
)
_OF_CHECK = ("records", "stamps", "digests")
_large = cache(generate.large)


class Rows:
    def __init__(self, scratch: Path, targets: int, rounds: int, small: bool) -> None:
        self._scratch, self._targets, self._rounds, self._small = scratch, targets, rounds, small

    def _builds(self, targets: int) -> dict[str, Build]:
        root = self._scratch / f"large{targets}"
        return builds(root if root.exists() else _large(targets).write(root))

    @cached_property
    def _configured(self) -> dict[str, Build]:
        each = {tool: build.ensure() for tool, build in self._builds(self._targets).items()}
        check_same(*each.values())
        return each

    def configure(self) -> Iterator[Row]:
        for targets in (self._targets, self._targets // 10):
            each = self._builds(targets)
            times = race({tool: build.configure for tool, build in each.items()}, self._rounds)
            check_same(*each.values())
            yield from faster(f"Cold configure, {targets:,} targets", times, {"CMake": 5})

    def _edit(self, build: Build) -> Sample:
        recipe = build.root / _large(self._targets).targets[-1].folder / build.recipe_name
        before = (build.folder / "build.ninja").stat().st_mtime_ns
        recipe.write_text(recipe.read_text().replace("=1", "=11"))
        sample = build.ninja("build.ninja")
        if (build.folder / "build.ninja").stat().st_mtime_ns == before:
            sys.exit(f"{build.tool} did not notice the edit of {recipe}")
        return sample

    def reconfigure(self) -> Iterator[Row]:
        times = race({tool: partial(self._edit, self._configured[tool]) for tool in ("buildpy", "CMake")}, self._rounds)
        yield from faster("Reconfigure after one recipe's edit", times, {"CMake": 5})

    def by_hand(self) -> Iterator[Row]:
        each = builds(_large(self._targets).write(self._scratch / "by_hand", by_hand=True))
        del each["Meson"]
        times = race({tool: build.configure for tool, build in each.items()}, self._rounds)
        check_same(*each.values())
        work = f"Cold configure, {self._targets:,} targets with expressions, filters and globs"
        yield from faster(work, times, {"CMake": 6})
        times = race({tool: partial(self._edit, build) for tool, build in each.items()}, self._rounds)
        yield from faster("Reconfigure of those after one recipe's edit", times, {"CMake": 6})

    def growth(self) -> Iterator[Row]:
        yield from growth.rows(self._scratch, self._targets // 5)

    def contents(self) -> Iterator[Row]:
        build = self._builds(self._targets)["buildpy"].ensure()
        if not (build.folder / ".buildpy/records").exists():
            pretend_built(build, _large(self._targets))
        ours = partial(run, [*BUILDPY, "build"], build.folder)
        if "no work to do" not in ours().output:
            sys.exit(f"`buildpy build` finds work in {build.folder}")
        times = race({"ours": ours, "ninja": build.ninja}, self._rounds * 7)
        work = f"`buildpy build` with nothing to do, {self._targets * 2:,} sources"
        beside = f"plain `ninja`: {seconds(times['ninja'])}"
        yield within(work, seconds(times["ours"]), beside, times["ours"] / times["ninja"], 2)

    def check(self) -> Iterator[Row]:
        small = generate.large(10)
        small.targets[5:] = []
        build = builds(small.write(self._scratch / "ten", peers=False))["buildpy"].ensure()
        build.ninja(), build.ninja()
        bare = partial(run, [sys.executable, "-c", "pass"], build.folder)
        times = race({"ninja": build.ninja, "Python": bare}, self._rounds * 7)
        work, beside = "`ninja` with nothing to do, ten sources", f"a bare Python start: {seconds(times['Python'])}"
        yield within(work, seconds(times["ninja"]), beside, times["ninja"] / times["Python"], 4)

        def after_touch(build: Build) -> Sample:
            next(build.root.glob("c0/m0/*.cu")).touch()
            return build.ninja()

        sized = {}
        for targets in (self._targets // 10, self._targets):
            build = sized[targets * 2] = self._builds(targets)["buildpy"]
            if not (build.folder / ".buildpy/records").exists():
                pretend_built(build.ensure(), _large(targets))
        (few, _), (many, _) = sized.items()
        for work, how in (("`ninja` with nothing to do", Build.ninja), ("`ninja` after a `touch`", after_touch)):
            times = race({str(size): partial(how, build) for size, build in sized.items()}, self._rounds * 3)
            ours, theirs = times[str(many)], times[str(few)]
            yield within(f"{work}, {many:,} sources", seconds(ours), f"{few:,}: {seconds(theirs)}", ours / theirs, 12)
        stored = [
            sum((each.folder / ".buildpy" / name).stat().st_size for name in _OF_CHECK) for each in sized.values()
        ]
        beside = f"{few:,}: {stored[0] / 2**20:.1f} MB"
        yield within(f"The records of {many:,} sources", megabytes(stored[1]), beside, stored[1] / stored[0], 12)

    def peak(self) -> Iterator[Row]:
        each = self._builds(self._targets)
        ours, theirs = (each[tool].configure(watch=True).memory for tool in ("buildpy", "CMake"))
        yield within("Peak memory of configure", megabytes(ours), f"CMake: {megabytes(theirs)}", ours / theirs, 0.5)

    def scale(self) -> Iterator[Row]:
        root = generate.large(self._targets * 10).write(self._scratch / "huge", peers=False)
        few, many = (each["buildpy"].configure(watch=True) for each in (self._builds(self._targets), builds(root)))
        work, beside = f"Cold configure, {self._targets * 10:,} targets", f"{self._targets:,} targets"
        yield within(work, seconds(many.seconds), f"{beside}: {seconds(few.seconds)}", many.seconds / few.seconds, 12)
        yield within("", megabytes(many.memory), f"{beside}: {megabytes(few.memory)}", many.memory / few.memory, 12)

    def noop(self) -> Iterator[Row]:
        for build in self._configured.values():
            build.ninja("build.ninja")
            pretend_built(build, _large(self._targets))
        times = race({tool: build.ninja for tool, build in self._configured.items()}, self._rounds * 3)
        yield from faster("`ninja` with nothing to do", times, {"CMake": 1.5})

    def release(self) -> Iterator[Row]:
        """This code beside the release that the tests hold it to. Both are started the same way."""
        root, commit = self._builds(self._targets)["buildpy"].root, RELEASE
        each = {
            name: Build("buildpy", root, root.with_name(f"{root.name}-{name}"), program=program)
            for name, program in beside_release(self._scratch).items()
        }

        def row(work: str, values: dict[str, float], shown: Callable[[float], str] = seconds) -> Row:
            ours, theirs = values["current"], values[commit]
            return within(work, shown(ours), f"{commit}: {shown(theirs)}", ours / theirs, 1.1)

        rounds = self._rounds * 7
        yield row("Cold configure", race({name: build.configure for name, build in each.items()}, rounds))
        check_same(*each.values())
        yield row("Reconfigure", race({name: partial(self._edit, build) for name, build in each.items()}, rounds))
        peaks = {name: float(build.configure(watch=True).memory) for name, build in each.items()}
        yield row("Peak memory of configure", peaks, megabytes)
        for build in each.values():
            pretend_built(build, _large(self._targets))
        yield row("`ninja` with nothing to do", race({name: build.ninja for name, build in each.items()}, rounds))

    def affected(self) -> Iterator[Row]:
        project = _large(self._targets)
        root = project.write(self._scratch / "checkout", peers=False)
        git = ["git", "-c", "user.name=bench", "-c", "user.email=bench@example.com", "-c", "gc.auto=0"]
        for args in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
            run([*git, *args], root)
        build = builds(root)["buildpy"].ensure()
        edited = project.targets[len(project.targets) // 20 * 10]
        with open(root / edited.folder / "include" / f"{edited.name}.h", "a") as header:
            header.write("int added();\n")
        sample = run([*BUILDPY, "affected", "-B", build.folder, "--since", "HEAD"], root)
        reached = {edited.name}
        for target in project.targets:
            if reached.intersection(target.deps + target.public_deps) and target.folder == edited.folder:
                reached.add(target.name)
        if missed := reached - set(sample.output.split()):
            sys.exit(f"`buildpy affected` missed {sorted(missed)}")
        work = f"`affected` after a header's edit, {self._targets * 2:,} sources"
        found = f"names {len(sample.output.split()):,} targets"
        yield Row(work, seconds(sample.seconds), found, goal="at most 10 s", met=sample.seconds <= 10)

    def rebuild(self) -> Iterator[Row]:
        def edit(build: Build) -> Sample:
            with open(root / "kernels/generic_0.cu", "a") as source:
                source.write("// edited\n")
            return build.ninja()

        root = generate.one_kernel(1 if self._small else 3).write(self._scratch / "kernel")
        each = {tool: build.ensure() for tool, build in builds(root).items()}
        check_same(*each.values())
        alone = {
            arch: Build("buildpy", root, root.with_name(f"only{arch}"), ["--archs", arch]) for arch in generate.ARCHS
        }
        for build in (*each.values(), *alone.values()):
            build.ensure().ninja(*(edge["output"] for edge in build.edges() if edge["file"].endswith("main.cpp")))
        times = race({tool: partial(edit, build) for tool, build in each.items()}, self._rounds)
        times["The slowest arch alone"] = max(edit(build).seconds for build in alone.values())
        yield from faster("Rebuild of one kernel for four archs", times, {"CMake": 1.5})

    def clean(self) -> Iterator[Row]:
        files, variants = (1, 1) if self._small else (4, 2)
        # A generic kernel is the same work for every tool, so their share bounds the ratio where no core is idle.
        for generic in (max(files // 2, 1), 0):
            root = generate.mixed_kernels(generic, files, variants).write(self._scratch / f"mixed{generic}")
            each = builds(root)
            each["CMake, tuned by hand"] = Build("CMake", root, root.with_name(f"{root.name}-tuned"), ["-DTUNED=ON"])
            for build in each.values():
                build.ensure()
            check_same(each["buildpy"], each["CMake, tuned by hand"], each["Meson"])
            times = race({tool: build.clean_build for tool, build in each.items()}, self._rounds)
            work = f"Clean build of {generic + 2 * files} mixed-arch kernels, {generic or 'none'} of them generic"
            yield from faster(work, times, {"CMake": 2, "CMake, tuned by hand": 1})

    def startup(self) -> Iterator[Row]:
        build = self._builds(10)["buildpy"].ensure()
        commands = {
            "Python": [sys.executable, "-c", "pass"],
            "--help": [*BUILDPY, "--help"],
            "plan": [*BUILDPY, "plan"],
        }
        times = race({name: partial(run, argv, build.folder) for name, argv in commands.items()}, self._rounds * 7)
        for name, most in (("--help", 4), ("plan", 10)):
            bare = f"a bare Python start: {seconds(times['Python'])}"
            yield within(f"`buildpy {name}`", seconds(times[name]), bare, times[name] / times["Python"], most)

    def memory(self) -> Iterator[Row]:
        # The short build shows what starting and learning cost; the longer one, how well the budget is used.
        for sources in (6,) if self._small else (16, 64):
            yield from budget.rows(self._scratch / f"hungry{sources}", sources, self._rounds)

    def hip(self) -> Iterator[Row]:
        if not shutil.which("hipcc"):
            print("hipcc is not on the PATH, so the `hip` row is left out", file=sys.stderr)
            return
        folder, root = self._scratch / "hip", Path(__file__).resolve().parent.parent / "recipes/filtered_examples"
        run([*BUILDPY, "configure", "-B", folder, "--archs", "gfx90a"], root)
        run(["ninja"], folder)
        commands = run(["ninja", "-t", "commands"], folder).output.splitlines()
        listing = clang_offload.LIST_HEADERS
        (ours,) = (line for line in commands if listing in line and "gemm_xdl_fp16.cpp" in line)
        ways = {"every pass": ours, "depfile": ours.replace(listing, "-MD -MF kernel.d")}
        times = race({name: partial(run, ["sh", "-c", line], folder) for name, line in ways.items()}, self._rounds * 3)
        work, beside = "A HIP compile that lists every pass's headers", f"with a depfile: {seconds(times['depfile'])}"
        yield within(work, seconds(times["every pass"]), beside, times["every pass"] / times["depfile"], 1.15)
