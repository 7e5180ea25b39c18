"""Takes this distribution's metadata and folders from the repository's own pyproject.toml, so they cannot differ."""

import re
import tomllib
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface

ROOT = Path(__file__).resolve().parents[2]
FULL = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))


class Metadata(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        project = FULL["project"]
        metadata.update({name: project[name] for name in metadata["dynamic"]})
        heavy = [each for each in project["dependencies"] if re.split(r"[^\w-]", each)[0] in self.config["left-out"]]
        metadata["dependencies"] = [each for each in project["dependencies"] if each not in heavy]
        metadata["optional-dependencies"] = {**project["optional-dependencies"], "full": heavy}


class Files(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        layout = FULL["tool"]["setuptools"]
        for package, folder in layout["package-dir"].items():
            for pattern in layout["package-data"]["*"]:
                for file in (ROOT / folder).glob(pattern):
                    inside = Path(*package.split("."), file.relative_to(ROOT / folder))
                    build_data["force_include"][str(file)] = inside.as_posix()
        build_data["extra_metadata"][str(ROOT / "LICENSE")] = "LICENSE"
