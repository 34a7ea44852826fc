"""Writes build.ninja and the manifests beside it."""
