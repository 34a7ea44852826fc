"""Turns planned targets into compile and link steps, as argument lists."""
