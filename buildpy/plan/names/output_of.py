"""The `output_of` and `folder_of` functions of expressions.

A dep's file is known only when that dep is decided. So a target that calls this is declared with a stand-in for the
path, and the planner has it declared again after its deps.
"""

from buildpy.builddir.layout import Layout
from buildpy.errors import UserError, suggest
from buildpy.plan import products
from buildpy.plan.groups import Registry
from buildpy.plan.model import Target


class Outputs:
    def __init__(self, registry: Registry, layout: Layout) -> None:
        self._registry, self._layout = registry, layout
        self.is_early = False  # targets are being declared for the first time
        self.asked_early: set[str] = set()  # by these targets
        self.folders_asked: dict[str, set[str]] = {}  # the externals that each must wait for

    def folder_of(self, user: str, name: object) -> str:
        """The folder of an external among the deps."""
        if self.is_early:
            self.asked_early.add(user)
            self.folders_asked.setdefault(user, set()).add(str(name))
            return f"{self._layout.out}/{name}"
        deps = {dep.target.local_name: dep for dep in self._registry.deps_of(self._registry.targets[user])}
        if not isinstance(name, str) or name not in deps:
            raise UserError(f"folder_of names '{name}', which is no dep of '{user}'", hint=f"write `deps: {name}`")
        found = self._registry.decided.get(deps[name].target)
        if not isinstance(found, Target) and deps[name].is_needed and deps[name].target.kind.is_external:
            return f"{self._layout.out}/{name}"  # so its user is skipped as well
        if not isinstance(found, Target) or not found.folder:
            hint = "name an external in `deps` that is found by path, python_package, url or git"
            raise UserError(f"folder_of names '{name}', which yields no folder", hint=hint)
        return found.folder

    def of(self, user: str, name: object) -> str | list[str]:
        """The path of a dep's file, or a list if it makes several."""
        stand_in = f"{self._layout.out}/{name}"
        if self.is_early:
            self.asked_early.add(user)
            return stand_in
        declared = self._registry.targets[user]
        if declared.reasons:
            return stand_in
        deps = {dep.target.local_name: dep for dep in self._registry.deps_of(declared)}
        if not isinstance(name, str) or name not in deps:
            hint = f"write `deps: {name}`" if str(name) in self._registry.targets else ""
            hint = hint or suggest(str(name), self._registry.known(), "it takes the name of one target, in quotes")
            raise UserError(f"output_of names '{name}', which is no dep of '{user}'", hint=hint)
        dep = self._registry.decided.get(deps[name].target)
        if not isinstance(dep, Target) and not deps[name].target.kind.is_external:
            if deps[name].is_needed:
                return stand_in  # so its user is skipped as well
            raise UserError(f"output_of names '{name}', which is skipped", hint="list it in `deps` by its own name")
        files = products.main_files(dep, self._layout) if isinstance(dep, Target) else []
        if not files:
            hint = "name a program, a static or shared library, a module, a device_binary or a command"
            raise UserError(f"output_of names '{name}', which makes no file", hint=hint)
        return files[0] if len(files) == 1 else files
