"""Every key of a recipe, with its shape and meaning. Validation, the JSON Schema and the reference use these."""

from typing import Annotated, Any

from msgspec import Struct

from buildpy.gpu.arch import parse_arch
from buildpy.graph.unit import FATBIN, OPTIMIZATION, OPTIX_IR
from buildpy.kinds import KINDS
from buildpy.recipe.document import Node, Text
from buildpy.recipe.shapes import BOOL, PATH, TEXT, Block, BlockOf, Either, Key, ListOf, MapOf, Raw, Scalar, choice
from buildpy.recipe.values import (
    ARCH_LIST,
    BATCH_SIZE,
    BELOW_PREFIX,
    CMAKE_NAME,
    EXIT_STATUS,
    FLAGS,
    GPUS,
    IMPORT_NAME,
    MESSAGE,
    MODE,
    NAME,
    NUMBER,
    PATHS,
    PATTERNS,
    PYTHON_VERSION,
    SELECTORS,
    SIZE,
    SKIP_STATUS,
    STANDARDS,
    TEXTS,
    TIME,
    VARIABLE,
    VARIANTS,
    VERSION,
    Conditions,
    Defines,
    Header,
    Library,
    Limit,
    PathOrFolders,
    limits,
    macro_name,
    one_line,
)

FORMAT = 1
BUILD_TYPES = tuple(OPTIMIZATION)

Texts = tuple[Text, ...]
Limits = tuple[Limit, ...]
Blocks = tuple[Block, ...]
NamedBlocks = tuple[tuple[Text, Block], ...]

PUBLIC = BlockOf(lambda: Public, "`public`")
INTERFACE = BlockOf(lambda: Interface, "`interface`")
TARGET = BlockOf(lambda: TargetKeys, "a target")
FILTERS = ListOf(BlockOf(lambda: Filter, "a filter", ("match",)))

Args = Annotated[Texts, Key(TEXTS, "The program's arguments.")]
Env = Annotated[tuple[tuple[Text, str], ...], Key(MapOf(TEXT, ""), "Environment variables to set.")]
Labels = Annotated[Texts, Key(TEXTS, "Words by which `--label` and ctest choose runs.")]
Timeout = Annotated[float | None, Key(NUMBER, "Seconds after which the run fails. By default there is no limit.")]
Gpus = Annotated[
    float | str | None,
    Key(GPUS, "How many GPUs it needs: by default 1 with GPU code, else 0. A fraction shares one. Or `optional`."),
]
Workdir = Annotated[Text | None, Key(PATH, "The folder to run in; by default the output folder.")]
Launcher = Annotated[Texts, Key(TEXTS, "Words before the program and any `--launcher`, such as `[mpirun, -n, 2]`.")]
Expects = Annotated[Blocks, Key(ListOf(BlockOf(lambda: Expect, "`expect`")), "What must happen for it to pass.")]
Data = Annotated[Texts, Key(PATHS, "Files that it reads. It runs in a folder that holds copies of them.")]
After = Annotated[Texts, Key(TEXTS, "Tests or runs that must pass first, such as one that writes its input.")]
Follows = Annotated[Texts, Key(TEXTS, "Tests or runs that end first if they run too, whatever their verdicts.")]
LinkFlags = Annotated[Texts, Key(FLAGS, "Arguments for the link, which the C++ compiler runs.")]
Libs = Annotated[Texts, Key(ListOf(Library()), "Libraries to link: names, as for `-l`, or paths.")]
Deps = Annotated[Texts, Key(TEXTS, "Targets, groups and built-in externals. A skipped one skips this target.")]
Exclude = Annotated[Texts, Key(PATHS, "Files, folders and globs to leave out.")]
Vars = tuple[tuple[Text, Node], ...]


_FLAGS_KEYS = {"c": "c_flags", "cxx": "cxx_flags", "cuda": "cuda_flags", "hip": "hip_flags"}


class CompileKeys(Struct, frozen=True, kw_only=True):
    std: Annotated[tuple[str, ...], Key(STANDARDS, "The language standard: `c++17`, or `[c11, c++17]`.")] = ()
    include_dirs: Annotated[Texts, Key(PATHS, "Folders searched for headers.")] = ()
    system_include_dirs: Annotated[Texts, Key(PATHS, "Folders searched for headers, with warnings off.")] = ()
    defines: Annotated[
        tuple[tuple[str, str | None], ...], Key(Defines(), "Macros: a map, or a list of `NAME[=VALUE]`.")
    ] = ()
    force_includes: Annotated[Texts, Key(PATHS, "Headers included before each source.")] = ()
    c_flags: Annotated[Texts, Key(FLAGS, "Arguments for the C compiler.")] = ()
    cxx_flags: Annotated[Texts, Key(FLAGS, "Arguments for the C++ compiler.")] = ()
    cuda_flags: Annotated[Texts, Key(FLAGS, "Arguments for the CUDA compiler.")] = ()
    hip_flags: Annotated[Texts, Key(FLAGS, "Arguments for the HIP compiler.")] = ()
    host_flags: Annotated[Texts, Key(FLAGS, "Arguments for the CPU side of every language.")] = ()

    def flags_for(self, language: str) -> Texts:
        flags: Texts = getattr(self, _FLAGS_KEYS[language])
        return flags


class Public(CompileKeys, frozen=True, kw_only=True):
    link_flags: LinkFlags = ()
    libs: Libs = ()
    deps: Deps = ()


class Interface(CompileKeys, frozen=True, kw_only=True):
    deps: Deps = ()


class FileKeys(CompileKeys, frozen=True, kw_only=True):
    language: Annotated[
        str | None, Key(choice("language", "c", "cxx", "cuda", "hip"), "By default the extension decides.")
    ] = None
    archs: Annotated[Limits, Key(SELECTORS, "The GPUs that this is for, such as `90a`, `80..` or `amd`.")] = ()
    exclude_archs: Annotated[Limits, Key(SELECTORS, "The GPUs that this is not for.")] = ()
    tuned_for: Annotated[Limits, Key(limits(parse_arch), "The archs that a kernel has code for.")] = ()
    fixed_archs: Annotated[
        Limits, Key(limits(parse_arch), "Compile for these archs, if any arch of their vendor is requested.")
    ] = ()
    dtypes: Annotated[Limits, Key(limits(lambda text, _: text), "Dtypes that must all be on.")] = ()
    when: Annotated[Texts, Key(Conditions(), "Leave this out unless the condition holds.")] = ()
    rdc: Annotated[bool, Key(BOOL, "Relocatable device code: kernels may call into other files.")] = False
    lto: Annotated[bool, Key(BOOL, "Optimize CUDA's device code across files. It implies `rdc`.")] = False
    pic: Annotated[bool, Key(BOOL, "Compile position-independent code.")] = True
    visibility: Annotated[
        str | None, Key(choice("visibility", "default", "hidden", "protected"), "The visibility of symbols.")
    ] = None
    memory: Annotated[int | None, Key(SIZE, "The memory that one compile for one arch needs, such as `6G`.")] = None
    unity: Annotated[bool | int | None, Key(BATCH_SIZE, "Compile in batches: a boolean, or the largest size.")] = None
    precompiled_headers: Annotated[
        Texts, Key(ListOf(Header()), "Headers to compile once for the C and C++ sources: paths, or names in `<>`.")
    ] = ()


class SourceSet(FileKeys, frozen=True, kw_only=True):
    files: Annotated[Texts, Key(PATHS, "The files and globs that these settings are for.")] = ()
    exclude: Exclude = ()


class Expect(Struct, frozen=True, kw_only=True):
    exit: Annotated[int | str, Key(EXIT_STATUS, "The exit status: a number, `nonzero`, or `any` but a signal.")] = 0
    output: Annotated[Texts, Key(PATTERNS, "Regular expressions that the output must match.")] = ()
    not_output: Annotated[Texts, Key(PATTERNS, "Regular expressions that the output must not match.")] = ()
    skip: Annotated[Texts, Key(PATTERNS, "The run is skipped if its output matches, whatever its status.")] = ()
    skip_status: Annotated[int | str, Key(SKIP_STATUS, "The exit status that skips the run, or `none`.")] = 77
    fails: Annotated[bool, Key(BOOL, "It must miss one of the other expectations. A signal still fails it.")] = False
    time: Annotated[Text | None, Key(TIME, "A regular expression whose group is the time that a benchmark prints.")] = (
        None
    )
    compile_error: Annotated[Text | None, Key(MESSAGE, "The compile must fail with this text.")] = None


class RunKeys(Struct, frozen=True, kw_only=True):
    args: Args = ()
    env: Env = ()
    labels: Labels = ()
    timeout: Timeout = None
    gpus: Gpus = None
    workdir: Workdir = None
    launcher: Launcher = ()
    expect: Expects = ()
    data: Data = ()
    after: After = ()
    follows: Follows = ()


class NamedRun(RunKeys, frozen=True, kw_only=True):
    when: Annotated[Texts, Key(Conditions(), "Leave this run out unless the condition holds.")] = ()


class Install(Struct, frozen=True, kw_only=True):
    to: Annotated[Text | None, Key(BELOW_PREFIX, "The folder below the prefix, in place of the usual one.")] = None
    component: Annotated[str, Key(NAME, "The name for `buildpy install --component`.")] = "default"
    mode: Annotated[int | None, Key(MODE, "Its files' mode, in octal; by default 644, or 755 for one that runs.")] = (
        None
    )
    links: Annotated[
        tuple[tuple[Text, Text], ...],
        Key(MapOf(TEXT), "Symbolic links to make: each one's path from the prefix, and what it holds."),
    ] = ()
    folders: Annotated[
        Texts, Key(ListOf(BELOW_PREFIX), "Folders to make below the prefix, even if they stay empty.")
    ] = ()


class Way(Struct, frozen=True, kw_only=True):
    pkg_config: Annotated[Texts, Key(TEXTS, "Packages that pkg-config knows.")] = ()
    cmake: Annotated[Text | None, Key(NAME, "A package for which CMake has a config file or a module.")] = None
    python_package: Annotated[Text | None, Key(TEXT, "A Python package's folder, by its import name.")] = None
    path: Annotated[Text | None, Key(PATH, "A folder.")] = None
    url: Annotated[Text | None, Key(TEXT, "A tar or zip archive. Needs `sha256`.")] = None
    sha256: Annotated[Text | None, Key(TEXT, "The archive's SHA-256.")] = None
    git: Annotated[Text | None, Key(TEXT, "A git repository, with its submodules. Needs `rev`.")] = None
    rev: Annotated[Text | None, Key(TEXT, "The tag or full commit hash to check out.")] = None
    recipe: Annotated[Text | None, Key(PATH, "A recipe that builds the folder; its paths start there.")] = None
    targets: Annotated[Texts, Key(TEXTS, "The targets to use, of the CMake package or of the recipe.")] = ()
    public: Annotated[Block | None, Key(PUBLIC, "What users get. Paths start from the folder found.")] = None
    when: Annotated[Texts, Key(Conditions(), "Try this way only if the condition holds.")] = ()


_SOURCES = ListOf(Either(BlockOf(lambda: SourceSet, "a source set", ("files",)), PATH))
_AXIS = Either(MapOf(TARGET, expand_keys=False), Raw())


class TargetKeys(FileKeys, frozen=True, kw_only=True):
    kind: Annotated[str, Key(choice("kind", *KINDS), "What the target makes.")] = ""
    sources: Annotated[
        tuple[Text | Block, ...], Key(_SOURCES, "Files, globs and source sets. Headers are ignored.")
    ] = ()
    exclude: Exclude = ()
    sources_from: Annotated[Text | None, Key(TEXT, "An external in whose folder `sources` and `exclude` start.")] = None
    embed: Annotated[tuple[Text | Block, ...], Key(_SOURCES, "Binary files to link in as C symbols.")] = ()
    link_flags: LinkFlags = ()
    libs: Libs = ()
    deps: Deps = ()
    optional_deps: Annotated[Texts, Key(TEXTS, "Deps that are left out when they are skipped or not found.")] = ()
    public: Annotated[Blocks, Key(ListOf(PUBLIC), "Settings for this target and for its users.")] = ()
    interface: Annotated[Blocks, Key(ListOf(INTERFACE), "Settings for its users, and not for its own sources.")] = ()
    filters: Annotated[Blocks, Key(FILTERS, "More filters, for this target alone.")] = ()
    on_empty: Annotated[
        str, Key(choice("value", "skip", "error", "keep"), "What to do when every source is dropped.")
    ] = "skip"
    extends: Annotated[Texts, Key(TEXTS, "Templates to start from.")] = ()
    groups: Annotated[Texts, Key(ListOf(NAME), "Groups to create or join.")] = ()
    build_by_default: Annotated[bool, Key(BOOL, "If false, plain `ninja` builds it only for another target.")] = True
    foreach: Annotated[
        Texts, Key(ListOf(PathOrFolders()), "Make one target for each of these files; with a closing `/`, folders.")
    ] = ()
    variants: Annotated[
        Text | None, Key(VARIANTS, "A regular expression that finds axes in the text of each `foreach` file.")
    ] = None
    matrix: Annotated[
        tuple[tuple[Text, Any], ...], Key(MapOf(_AXIS), "Make one target for each combination of these axes.")
    ] = ()
    resolve_device_symbols: Annotated[bool, Key(BOOL, "Do the device link here, not in the final binary.")] = False
    whole_archive: Annotated[bool, Key(BOOL, "Users link all its objects, also those that nothing calls.")] = False
    cuda_runtime: Annotated[
        str | None, Key(choice("runtime", "static", "shared"), "How CUDA's runtime is linked; by default static.")
    ] = None
    link_first: Annotated[
        Texts, Key(TEXTS, "Libraries among its deps, at any depth, that its link searches ahead of the others.")
    ] = ()
    after_link: Annotated[
        Texts,
        Key(ListOf(Scalar(one_line)), "A program and its arguments, to run in the output folder after each link."),
    ] = ()
    version: Annotated[Text | None, Key(VERSION, "A shared library's version.")] = None
    soversion: Annotated[
        Text | None, Key(VERSION, "The SONAME's version; by default the first number of `version`.")
    ] = None
    output_name: Annotated[
        Text | None, Key(NAME, "The file's name, without `lib` and the extension; or all of a name that ends in `.so`.")
    ] = None
    module: Annotated[Text | None, Key(IMPORT_NAME, "The name that Python imports it by, in a wheel too.")] = None
    abi3: Annotated[Text | None, Key(PYTHON_VERSION, "Use Python's stable ABI, from this version on.")] = None
    args: Args = ()
    env: Env = ()
    labels: Labels = ()
    timeout: Timeout = None
    gpus: Gpus = None
    workdir: Workdir = None
    launcher: Launcher = ()
    expect: Expects = ()
    data: Data = ()
    after: After = ()
    follows: Follows = ()
    runs: Annotated[NamedBlocks, Key(MapOf(BlockOf(lambda: NamedRun, "a run")), "Several runs, by name.")] = ()
    install: Annotated[
        bool | Block, Key(Either(BlockOf(lambda: Install, "`install`"), BOOL), "Whether to install it, or where.")
    ] = False
    headers: Annotated[Texts, Key(PATHS, "The headers that are installed with it.")] = ()
    export_name: Annotated[Text | None, Key(CMAKE_NAME, "Its name in the CMake package, after the namespace.")] = None
    check_headers: Annotated[tuple[Text | Block, ...], Key(_SOURCES, "Headers that must each compile alone.")] = ()
    format: Annotated[
        str | None, Key(choice("format", FATBIN, OPTIX_IR), "Make one such file for each source, for all archs.")
    ] = None
    run: Annotated[
        Texts,
        Key(TEXTS, "A program and its arguments, to run in the recipe's folder with no shell."),
    ] = ()
    render: Annotated[Text | None, Key(PATH, "A template to fill in, in place of `run`.")] = None
    syntax: Annotated[
        str | None, Key(choice("syntax", "jinja", "cmake", "cmake_at_only"), "The syntax of `render`'s template.")
    ] = None
    inputs: Annotated[Texts, Key(PATHS, "Files and globs that the command reads.")] = ()
    outputs: Annotated[Texts, Key(TEXTS, "What it writes, below `gen_dir` or `${{ build_dir }}`.")] = ()
    at: Annotated[str, Key(choice("time", "build", "configure"), "When a command runs.")] = "build"
    find: Annotated[Blocks, Key(ListOf(BlockOf(lambda: Way, "a way to find")), "Ways to find it, tried in order.")] = ()
    required: Annotated[bool, Key(BOOL, "If false, an external that is not found skips its users.")] = True

    @property
    def shared_runtime(self) -> bool | None:
        """Whether the GPU runtime is linked as a shared library; None if the recipe does not say."""
        return self.cuda_runtime == "shared" if self.cuda_runtime else None


class Filter(TargetKeys, frozen=True, kw_only=True):
    match: Annotated[Texts, Key(TEXTS, "Patterns for a file's name, or its path if they hold a `/`.")] = ()
    define_if_excluded: Annotated[
        Text | None, Key(Scalar(macro_name), "A macro to define when a file's `{arch}` is not requested.")
    ] = None


class Package(Struct, frozen=True, kw_only=True):
    namespace: Annotated[Text | None, Key(CMAKE_NAME, "The start of CMake's names; by default `PROJECT::`.")] = None
    compatibility: Annotated[
        str,
        Key(
            choice("compatibility", "same_major", "same_minor", "any_newer", "exact"),
            "Which older versions it can stand in for.",
        ),
    ] = "same_major"
    headers: Annotated[
        str, Key(choice("value", "public", "listed"), "Install all public headers, or only those listed.")
    ] = "public"
    folder: Annotated[Text | None, Key(BELOW_PREFIX, "Where it is installed; by default `lib/cmake/PROJECT`.")] = None
    targets_files: Annotated[
        Texts, Key(ListOf(NAME), "For a config file of your own: the files that it includes to get the targets.")
    ] = ()


_DTYPES = Either(MapOf(ListOf(NAME), ()), ListOf(NAME))


class Project(Struct, frozen=True, kw_only=True):
    name: Annotated[str, Key(NAME, "The project's name.")] = ""
    version: Annotated[str, Key(TEXT, "The project's version.")] = ""
    default_archs: Annotated[Texts, Key(ARCH_LIST, "The archs to build when none are asked for.")] = ()
    known_dtypes: Annotated[
        tuple[Text | tuple[Text, Texts], ...],
        Key(_DTYPES, "Replaces the list of dtypes. A map gives each its aliases."),
    ] = ()
    package: Annotated[Block | None, Key(BlockOf(lambda: Package, "`package`"), "The installed CMake package.")] = None
    compile_with: Annotated[Texts, Key(TEXTS, "A program that starts every compile, ahead of a user's launcher.")] = ()


class Option(Struct, frozen=True, kw_only=True):
    type: Annotated[str, Key(choice("type", "bool", "string", "int", "path", "list"), "Its value's type.")] = "bool"
    default: Annotated[
        Texts | None, Key(TEXTS, "Its value unless `-D` sets another: one value, or several for a `list`.")
    ] = None
    choices: Annotated[Texts, Key(TEXTS, "The values that it may take.")] = ()
    env: Annotated[Text | None, Key(VARIABLE, "A variable that gives its value, unless `-D` or a preset does.")] = None
    help: Annotated[str, Key(TEXT, "What it does.")] = ""


class Preset(Struct, frozen=True, kw_only=True):
    extends: Annotated[Texts, Key(TEXTS, "Presets whose values it takes, where it gives none.")] = ()
    build_dir: Annotated[Text | None, Key(TEXT, "As `-B`. This and the other paths start from the root.")] = None
    archs: Annotated[Texts, Key(ARCH_LIST, "As `--archs`.")] = ()
    dtypes: Annotated[Texts, Key(TEXTS, "As `--dtypes`.")] = ()
    build_type: Annotated[str | None, Key(choice("build type", *BUILD_TYPES), "As `--build-type`.")] = None
    options: Annotated[tuple[tuple[Text, Texts], ...], Key(MapOf(TEXTS, ()), "Options and variables, as `-D`.")] = ()
    nvcc: Annotated[Text | None, Key(TEXT, "As `--nvcc`.")] = None
    hipcc: Annotated[Text | None, Key(TEXT, "As `--hipcc`.")] = None
    cxx: Annotated[Text | None, Key(TEXT, "As `--cxx`.")] = None
    cc: Annotated[Text | None, Key(TEXT, "As `--cc`.")] = None
    sysroot: Annotated[Text | None, Key(TEXT, "As `--sysroot`.")] = None
    cuda_target: Annotated[Text | None, Key(TEXT, "As `--cuda-target`.")] = None
    emulator: Annotated[Text | None, Key(TEXT, "As `--emulator`.")] = None
    compiler_launcher: Annotated[Text | None, Key(TEXT, "As `--compiler-launcher`.")] = None
    prefix: Annotated[Text | None, Key(TEXT, "As `--prefix`.")] = None
    memory: Annotated[Text | None, Key(TEXT, "As `--memory`.")] = None
    strict: Annotated[bool | None, Key(BOOL, "As `--strict`.")] = None
    unity: Annotated[bool | None, Key(BOOL, "As `--unity`.")] = None
    timings: Annotated[Texts, Key(TEXTS, "As `--timings`.")] = ()
    fetch: Annotated[bool | None, Key(BOOL, "As `--fetch`.")] = None
    fresh: Annotated[bool | None, Key(BOOL, "As `--fresh`.")] = None


class RecipeKeys(Struct, frozen=True, kw_only=True):
    format: Annotated[float, Key(NUMBER, "The version of the recipe language. A later one is refused.")] = FORMAT
    project: Annotated[
        Block | None, Key(BlockOf(lambda: Project, "`project`"), "Starts a project, which inherits nothing.")
    ] = None
    include: Annotated[Texts, Key(PATHS, "Recipes to read: folders, files and globs.")] = ()
    options: Annotated[NamedBlocks, Key(MapOf(BlockOf(lambda: Option, "an option")), "What `-D` can set.")] = ()
    presets: Annotated[NamedBlocks, Key(MapOf(BlockOf(lambda: Preset, "a preset")), "Named sets of choices.")] = ()
    refuse: Annotated[Texts, Key(TEXTS, "Reasons to stop configure, each as `{when: CONDITION, then: TEXT}`.")] = ()
    vars: Annotated[Vars, Key(MapOf(Raw(), expand_keys=False), "Named values for expressions.")] = ()
    defaults: Annotated[Block | None, Key(TARGET, "Settings for every target that compiles.")] = None
    templates: Annotated[NamedBlocks, Key(MapOf(TARGET, expand_keys=False), "Reusable parts of targets.")] = ()
    filters: Annotated[Blocks, Key(FILTERS, "Rules by file name. Every rule that matches applies.")] = ()
    targets: Annotated[NamedBlocks, Key(MapOf(TARGET, expand_keys=False), "What to build, by name.")] = ()


RECIPE = BlockOf(lambda: RecipeKeys, "a recipe")
