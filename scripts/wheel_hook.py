"""Puts the site's sources into the wheel, where `Project.locate` looks for them."""

from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

BUNDLED = ("mkdocs.yml", "docs", "snippets", "results")


class BundleTheSite(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version != "editable":  # an editable install works on the checkout itself
            for name in BUNDLED:
                build_data["force_include"][name] = f"triton_measured/bundled/{name}"
