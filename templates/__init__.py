"""Jinja2 templates, installed as buildpy.templates."""
