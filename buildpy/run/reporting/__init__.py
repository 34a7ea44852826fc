"""Shows where a build's time and memory went."""
