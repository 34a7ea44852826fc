"""Plans the project, now or at an earlier revision, in a form in which the two can be compared."""

import os
import re
from collections import defaultdict

import msgspec
from msgspec.structs import replace

from buildpy.actions import embed
from buildpy.affected.since import Since
from buildpy.builddir import files, owned
from buildpy.builddir.layout import Layout, is_inside
from buildpy.builddir.settings import Settings
from buildpy.configuring.pipeline import open_stages
from buildpy.configuring.stages import Stages
from buildpy.settings.request import Request
from buildpy.testing import run_list

_OBJECT_TAG = re.compile(r"\.[0-9a-f]{12}\.o\b")


class Snapshot:
    def __init__(self, stages: Stages, prefix: str = "") -> None:
        """Plans the project. `prefix` is the folder that this copy of the checkout lies below; no path keeps it."""
        self.planned = planned = stages.plan(as_written=True)
        project, graph, written, paths = planned.project, planned.lowered.graph, planned.lowered.files, stages.paths
        made = stages.rendered(planned)
        for target in project.built:
            if target.kind.generates and not target.job and not target.keys.render:
                gen_dir = paths.layout.gen_dir(target.name)
                inside = [f"{folder}/{name}" for folder, _, names in os.walk(gen_dir) for name in names]
                made |= {path: files.read(path) for path in {*inside, *target.outputs}}
            elif target.embeds:
                made[embed.header_of(target, paths)] = written[embed.header_of(target, paths)]
        self.generated = {
            path.removeprefix(prefix): data.replace(os.fsencode(prefix), b"") for path, data in made.items()
        }
        self.runs, runs_of = run_list.collect(project, graph, paths), defaultdict(list)
        for run in self.runs:
            runs_of[run.target].append(run)
        self.recipes: dict[str, str] = {}  # by target: a text of all that decides how it is built and run
        for target in project.built:
            node = graph.nodes[target.name]
            compiles = [graph.compiles[path] for path in node.compiles]
            parts = [
                [(each.source, each.flags.rule, each.flags.args, each.flags.implicit) for each in compiles],
                [graph.steps[path] for path in node.steps],
                [planned.build.launchers.get(each.flags.language) for each in compiles],
                target.job,
                runs_of[target.name],
                target.copies,
            ]
            self.recipes[target.name] = _text(parts, prefix)
        self.install = stored = stages.installed(planned)
        self.installed = {  # likewise, of how it is installed
            name: _text([part, stored.versions.get(part.project), stored.packages.get(part.project)], prefix)
            for name, part in stored.parts.items()
        }


def _text(value: object, prefix: str) -> str:
    """An object's tag is left out too: it is a hash of its flags, which may hold the prefix."""
    return _OBJECT_TAG.sub(".o", msgspec.json.encode(value, enc_hook=str.__str__).decode().replace(prefix, ""))


def of_revision(since: Since, layout: Layout, settings: Settings) -> Snapshot:
    """Plan an earlier revision with today's settings, in a temporary copy that is laid out as the checkout is."""
    with owned.scratch() as work:
        copy = copy_of_revision(since, layout, settings, work)
        return Snapshot(open_stages(copy, Request(), since.commit), work)


def copy_of_revision(since: Since, layout: Layout, settings: Settings, work: str) -> Layout:
    """Write its files below `work`, with a build folder that holds the settings."""
    since.export(work)
    copy = Layout(work + layout.ninja_dir, work + layout.out)

    def moved(values: dict[str, str]) -> dict[str, str]:
        def place(path: str) -> str:
            return work + path if is_inside(path, since.top) and os.path.exists(work + path) else path

        return {name: ":".join(map(place, value.split(":"))) for name, value in values.items()}

    # A search path or an option that names a folder of the checkout must find that folder as it was.
    then = replace(settings, root="", environment=moved(settings.environment), options=moved(settings.options))
    then.option_variables = moved(settings.option_variables)
    files.save(copy.state("settings.json"), then)
    files.write(copy.state("probes.json"), files.read(layout.state("probes.json")))
    return copy
