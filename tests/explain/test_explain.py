import pytest
from machine import need

RECIPE = """
    filters:
      - {match: "*_fp8*", dtypes: [fp8]}
    targets:
      kernels:
        kind: static_library
        sources: ["*.cu", {files: hopper/fa.cu, archs: [90a]}]
        exclude: old.cu
      blackwell: {kind: static_library, sources: {files: hopper/fa.cu, archs: [100a]}}
      app: {kind: test, sources: main.cpp, deps: [kernels, blackwell]}
"""


@pytest.fixture
def configured(project):
    need("nvcc")
    names = ["gemm.cu", "gemm_fp8.cu", "old.cu", "hopper/fa.cu", "hopper/forgotten.cu", "main.cpp"]
    project.write({"buildpy.yaml": RECIPE, **dict.fromkeys(names, "")}).configure(
        "--archs", "80,90", "--dtypes", "fp16"
    )
    return project


def test_explain_gives_the_whole_chain(configured):
    def explain(name):
        return configured.buildpy("explain", name)

    assert (
        explain("app")
        .splitlines()[0]
        .startswith("app (test, buildpy.yaml:9) is skipped: needs blackwell (buildpy.yaml:9)")
    )
    assert "blackwell (static_library, buildpy.yaml:8) is skipped" in explain("app")
    assert "buildpy configure --archs 80,90,100" in explain("app")
    assert "compiled as cuda for 90a" in explain("fa.cu") and "archs [90a] rules out 80 (buildpy.yaml:6)" in explain(
        "hopper/fa.cu"
    )
    assert "needs dtype fp8 (buildpy.yaml:2)" in explain("gemm_fp8.cu") and "--dtypes fp16,fp8" in explain(
        "./gemm_fp8.cu"
    )
    assert "excluded by 'old.cu' (buildpy.yaml:7)" in explain(configured.root / "old.cu")
    assert "is not built: no `sources`" in explain("hopper/forgotten.cu")
    assert "0 of 1 members" in explain("tests")
    assert "did you mean 'kernels'" in configured.buildpy("explain", "kernel", status=2)


def test_the_plan_s_json(configured):
    plan = configured.plan()
    assert (plan["format"], plan["archs"], plan["dtypes"]) == (1, ["80", "90"], ["fp16"])
    kernels, app = plan["targets"]["kernels"], plan["targets"]["app"]
    assert (kernels["kind"], kernels["status"], kernels["deps"]) == (
        "static_library",
        "built",
        [],
    ) and "reason" not in kernels
    assert kernels["sources"][0] == {"path": "gemm.cu", "language": "cuda", "archs": ["80", "90"]}
    assert [(drop["path"], drop["reason"]) for drop in kernels["dropped"]] == [
        ("gemm_fp8.cu", "needs dtype fp8 (buildpy.yaml:2)")
    ]
    assert (app["status"], app["sources"], app["dropped"][0]["path"]) == ("skipped", [], "main.cpp")
    assert "dropped gemm_fp8.cu: needs dtype fp8" in configured.buildpy("plan")
