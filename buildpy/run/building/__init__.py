"""Runs ninja within a number of jobs and an amount of memory."""
