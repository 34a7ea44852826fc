"""Evaluates `${{ … }}` and `when:` in a sandbox."""
