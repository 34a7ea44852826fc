import hashlib
import http.server
import io
import os
import tarfile
import threading
import zipfile
from pathlib import Path

import pytest
from machine import need
from project import MAIN, REPOSITORY, Project, run

LIBRARY = {"include/v.h": "int v();", "src/v.cpp": "int v() { return 6; }"}
USER = {
    "main.cpp": "#include <v.h>\nint main() { return v(); }",
    "v.yaml": "targets: {app: {kind: static_library, sources: 'src/*.cpp', public: {include_dirs: include}}}",
}


def using(way, more=""):
    return f"targets:\n  app: {{kind: executable, sources: main.cpp, deps: v}}\n  v: {{kind: external, find: [{way}]{more}}}\n"


def tar_of(files, links=()):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as tar:
        for name, points_to in links:
            link = tarfile.TarInfo(name)
            link.type, link.linkname = tarfile.SYMTYPE, points_to
            tar.addfile(link)
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
    return data.getvalue()


def zip_of(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return data.getvalue()


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        self.send_response(404 if self.path == "/gone" else 200)
        self.send_header("Content-Length", str(len(self.server.data)))
        self.end_headers()
        self.wfile.write(self.server.data[:20] if self.path == "/cut" else self.server.data)

    def log_message(self, *_):
        pass


@pytest.fixture
def serve(project):
    server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
    server.requests = 0
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    project.env["no_proxy"] = "127.0.0.1"

    def offer(data, path="v", sha256=None):
        server.data = data
        way = f"{{url: 'http://127.0.0.1:{server.server_port}/{path}', sha256: {sha256 or hashlib.sha256(data).hexdigest()}, recipe: v.yaml}}"
        project.write({"buildpy.yaml": using(way), **USER})
        return server

    yield offer
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize("pack", [tar_of, zip_of])
def test_an_archive_is_downloaded_once_and_only_when_asked(project, serve, pack):
    server = serve(pack({f"v-1.0/{name}": text for name, text in LIBRARY.items()}))
    assert "buildpy fetch" in project.configure(status=2) and server.requests == 0
    assert "v: url" in project.buildpy("fetch")
    project.build()
    project.configure("--fetch", "--fresh")
    project.run("app", status=6)  # the overlay's own `app` is private
    assert server.requests == 1


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (tar_of(LIBRARY), {"sha256": "a" * 64}, "wrong sha256"),
        (tar_of(LIBRARY), {"path": "cut"}, "cannot download"),
        (tar_of(LIBRARY), {"path": "gone"}, "404"),
        (b"<html>sign in</html>", {}, "cannot unpack"),
        (tar_of({"../../escaped": ""}), {}, "outside its folder"),
        (zip_of({"a/../../../escaped": ""}), {}, "outside its folder"),
        (tar_of({"up/escaped": ""}, links=[("up", "../..")]), {}, "cannot unpack"),
    ],
    ids=range(7),
)
def test_a_bad_download_is_a_clear_error_and_leaves_nothing(project, serve, tmp_path, data, options, cause):
    serve(data, **options)
    message = project.configure("--fetch", status=2)
    assert cause in message and "buildpy.yaml:3:" in message
    assert set(os.listdir(project.env["BUILDPY_CACHE_DIR"])) == {"watcher", "digests"} and not list(
        tmp_path.rglob("escaped")
    )


@pytest.mark.slow
def test_git_at_a_tag_or_a_commit(project, tmp_path):
    upstream = Project(tmp_path / "upstream").write(LIBRARY)
    git = ["git", "-C", upstream.root, "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for args in (["init", "-qb", "trunk"], ["add", "."], ["commit", "-qm", "one"], ["tag", "v1"]):
        run(*git, *args)
    upstream.write({"src/v.cpp": "int v() { return 7; }"})
    run(*git, "commit", "-qam", "two")
    way = "{git: ../upstream, rev: %s, recipe: v.yaml, targets: app}"
    project.write(USER)
    for rev, status in ((run(*git, "rev-parse", "HEAD").strip(), 7), ("v1", 6)):
        project.write(using(way % rev)).build("--fetch")
        project.run("app", status=status)
    assert "tag or a full commit" in project.write(using(way % "trunk")).configure("--fetch", status=2)
    upstream.root.rename(tmp_path / "gone")
    project.write(using(way % "v1")).build("--fresh")


def test_a_missing_external_says_what_was_tried(project):
    ways = "{pkg_config: no-such-package}, {python_package: no.such}, {path: nowhere}, {path: ., public: {include_dirs: x}}"
    project.write({"buildpy.yaml": using(ways), **USER})
    message = project.configure(status=2)
    assert all(
        word in message for word in ("pkg_config no-such-package", "python_package no.such", "nowhere", "/x does not")
    )
    project.write(using(ways, ", required: false") + "  other: {kind: header_library}").configure()
    assert "needs v (buildpy.yaml:2), which is skipped" in project.plan()["targets"]["app"]["reason"]
    assert "--strict" in project.configure("--strict", status=2)


def test_an_external_that_nothing_built_needs_is_not_looked_for(project):
    recipe = using("{path: nowhere}").replace("deps: v", "deps: v, when: false") + "  other: {kind: header_library}"
    assert "nowhere" not in project.write({"buildpy.yaml": recipe, **USER}).configure("--strict")


def test_a_python_package_is_found_without_being_run(project, tmp_path):
    Project(tmp_path / "site/a/b").write(
        {"../__init__.py": "raise SystemExit(1)", "include/v.h": "inline int v() { return 8; }"}
    )
    project.env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(tmp_path / "site"), os.environ.get("PYTHONPATH")]))
    project.write({"buildpy.yaml": using("{python_package: a.b, public: {include_dirs: include}}"), **USER}).build()
    project.run("app", status=8)


@pytest.mark.slow
@pytest.mark.parametrize("way", ["{pkg_config: v}", "{cmake: v}"])
def test_a_package_s_flags_reach_nvcc(project, tmp_path, way):
    need("nvcc"), need("cmake" if "cmake" in way else "pkg-config")
    prefix = tmp_path / "prefix"
    pc = f"Name: v\nDescription: v\nVersion: 1\nCflags: -I{prefix}/include -pthread -DPAIR=1,2 -Wp,-DX=%d\nLibs: -L{prefix}/lib -lv -pthread -Wl,-z,now\n"
    config = f"""
        add_library(v::v SHARED IMPORTED)
        set_target_properties(v::v PROPERTIES IMPORTED_LOCATION {prefix}/lib/libv.so INTERFACE_INCLUDE_DIRECTORIES {prefix}/include
          INTERFACE_COMPILE_OPTIONS "-pthread;-Wp,-DX=%d" INTERFACE_COMPILE_DEFINITIONS "PAIR=1,2" INTERFACE_LINK_OPTIONS "LINKER:-z,now")
    """
    package = Project(prefix).write(
        {**LIBRARY, "lib/pkgconfig/v.pc": pc % 10, "lib/cmake/v/vConfig.cmake": config % 10}
    )
    run("g++", "-shared", "-fPIC", prefix / "src/v.cpp", "-o", prefix / "lib/libv.so")
    main = "#include <v.h>\nint pair[] = {PAIR};\nint main() { return v() + pair[1] + X + _REENTRANT; }"
    project.write({"buildpy.yaml": using(way).replace("main.cpp", "main.cu"), "main.cu": main})
    project.build("--archs", "80", f"-DCMAKE_PREFIX_PATH={prefix}")
    project.run("app", status=19)
    assert "NOW" in run("readelf", "-d", project.out / "bin/app")
    package.write({"lib/pkgconfig/v.pc": pc % 20, "lib/cmake/v/vConfig.cmake": config % 20})
    project.rebuild()
    project.run("app", status=29)


def test_built_in_externals(project):
    recipe = (
        "targets: {app: {kind: executable, sources: main.cpp, deps: [threads, openmp], optional_deps: 'cuda::nothing'}}"
    )
    main = "#include <omp.h>\nint main() { int n = 0;\n#pragma omp parallel num_threads(3) reduction(+: n)\nn = 1;\nreturn n; }"
    project.write({"buildpy.yaml": recipe, "main.cpp": main}).build("--cxx", need("g++"))
    project.run("app", status=3)


@pytest.mark.slow
def test_googletest_builds_from_its_own_sources(project):
    way = f"{{path: {need('googletest sources')}, recipe: googletest.yaml, targets: gtest_main}}"
    overlay = Path(REPOSITORY, "recipes/hopper_tests/googletest.yaml").read_text()
    main = "#include <gtest/gtest.h>\nTEST(Sum, Adds) { EXPECT_EQ(4, 2 + 2); }"
    project.write({"buildpy.yaml": using(way), "googletest.yaml": overlay, "main.cpp": main}).build(
        "--build-type", "debug"
    )
    assert "[  PASSED  ] 1 test" in project.run("app") and "libgtest_main.a" in project.commands()
    assert "unknown dep" in project.write(
        {"buildpy.yaml": using(way).replace("deps: v", "deps: gtest"), "main.cpp": MAIN}
    ).configure(status=2)


@pytest.mark.slow
def test_the_pc_files_behind_requires_are_watched_and_so_are_new_ones_that_hide_them(project, tmp_path):
    need("pkg-config")
    pc = "Name: x\nDescription: x\nVersion: 1\n%s\n"
    packages = Project(tmp_path / "packages").write(
        {
            "late/top.pc": pc % "Requires: middle >= 1",
            "late/middle.pc": pc % "Requires.private: low",
            "late/low.pc": pc % "Cflags: -DV=1",
            "early/other.pc": pc % "",
        }
    )
    project.env["PKG_CONFIG_PATH"] = f"{packages.root}/early:{packages.root}/late"
    recipe = "targets: {x: {kind: external, find: {pkg_config: top}}, m: {kind: executable, sources: m.c, deps: x}}"
    project.write({"buildpy.yaml": recipe, "m.c": "int main(void) { return V; }"}).build()
    for number, path in ((2, "late/low.pc"), (3, "early/low.pc")):
        project.write({})
        packages.write({path: pc % f"Cflags: -DV={number}"})
        project.rebuild()
        project.run("m", status=number)
