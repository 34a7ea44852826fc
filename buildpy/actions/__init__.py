"""Turns planned targets into the compile, archive and link actions of the build graph."""
