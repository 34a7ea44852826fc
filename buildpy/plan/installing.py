"""Which targets an install takes in."""

from collections.abc import Sequence

from buildpy.plan.model import Target, reach


def is_installed(target: Target) -> bool:
    """`defaults` and templates may give `install` to kinds that have nothing to install."""
    return bool(target.keys.install) and target.kind.installs and not target.scope.prefix


def needed_by(target: Target) -> Sequence[Target]:
    """The deps that leave a trace in what is installed. A program that is a dep is only built first."""
    if target.kind.generates:
        return ()
    return [dep for dep in target.deps if dep.kind.is_linked_by_users or dep.kind.generates]


def linked_by_users(installed: Sequence[Target]) -> list[Target]:
    """The installed libraries, and the deps that their users must link as well."""
    libraries = [target for target in installed if target.kind.is_library]
    return reach(libraries, lambda target: target.public_deps if target.kind.is_shared_library else needed_by(target))
