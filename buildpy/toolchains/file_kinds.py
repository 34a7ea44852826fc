"""Tells from a file's extension whether it is a source or a header, and in which language."""

_LANGUAGES = {
    "c": "c",
    **dict.fromkeys(("cpp", "cc", "cxx", "c++", "C", "CPP"), "cxx"),
    **dict.fromkeys(("cu", "CU"), "cuda"),
    "hip": "hip",
}
ENDINGS = {"c": "c", "cxx": "cpp", "cuda": "cu", "hip": "hip"}  # the usual extension of each language
_ASSEMBLY = {"s": "assembler", "S": "assembler-with-cpp", "sx": "assembler-with-cpp"}  # with their names for -x
_HEADERS: tuple[str, ...] = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inl", ".inc", ".ipp", ".tpp", ".txx", ".tcc")
_HEADERS += (".def", ".H", ".h++", ".icc")
_NOT_READ = (".md", ".rst", ".html", ".pdf", ".pyc", ".log", ".tmp", ".stamp", "~")


def language_of_file(path: str) -> str | None:
    return _LANGUAGES.get(path.rpartition(".")[2])


def assembly_dialect(path: str) -> str:
    """Empty for a file that is no assembly source. The C compiler takes those."""
    return _ASSEMBLY.get(path.rpartition(".")[2], "")


def is_source(path: str) -> bool:
    return bool(language_of_file(path) or assembly_dialect(path))


def language_of_header(path: str, of_library: str) -> str:
    """The language to compile a header in. `of_library` is that of all its library's sources, if they have one."""
    if path.endswith(".cuh"):
        return "hip" if of_library == "hip" else "cuda"
    return "c" if of_library == "c" and path.endswith(".h") else "cxx"


def is_header(path: str) -> bool:
    return path.endswith(_HEADERS)


def is_for_c(header: str) -> bool:
    """Whether C sources get an entry of `precompiled_headers`."""
    return header.endswith((".h", ".h>"))


def may_be_read(path: str) -> bool:
    """Whether a later step might read a file of this name. Documents and logs are taken to be unread."""
    return not path.endswith(_NOT_READ)
