"""What a file's extension says of it."""

_LANGUAGES = {
    "c": "c",
    **dict.fromkeys(("cpp", "cc", "cxx", "c++", "C", "CPP"), "cxx"),
    **dict.fromkeys(("cu", "CU"), "cuda"),
    "hip": "hip",
}
_HEADERS = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inl", ".inc", ".ipp", ".tpp", ".txx", ".tcc", ".def")


def language_of_file(path: str) -> str | None:
    return _LANGUAGES.get(path.rpartition(".")[2])


def is_header(path: str) -> bool:
    return path.endswith(_HEADERS)
