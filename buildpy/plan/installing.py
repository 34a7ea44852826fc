"""Decides which targets are installed, and which deps come along."""

from collections.abc import Sequence

from buildpy.plan.model import Target, reach


def is_installed(target: Target) -> bool:
    """Whether a target is installed.

    `defaults` and templates may give `install` to kinds that have nothing to install.
    """
    if not target.keys.install or not target.kind.installs or target.scope.prefix:
        return False
    return target.kind.has_install_folder or target.install.to is not None


def installed_in(target: Target) -> str | None:
    """The folder below the prefix, if that is not bin, lib or include."""
    return target.install.to or (f"share/{target.scope.project.name}" if target.kind.copies else None)


def needed_by(target: Target) -> Sequence[Target]:
    """The deps that affect what is installed. A program that is a dep is only built first."""
    if target.kind.copies or not target.kind.has_install_folder:
        return ()
    return [dep for dep in target.deps if dep.kind.is_linked_by_users or dep.kind.generates]


def linked_by_users(installed: Sequence[Target]) -> list[Target]:
    """The installed libraries, and the deps that their users must link as well."""
    libraries = [target for target in installed if target.kind.is_library]
    return reach(libraries, lambda target: target.public_deps if target.kind.is_shared_library else needed_by(target))
