"""`buildpy report`: shows where a build's time and memory went."""
