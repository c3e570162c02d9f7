"""Sphinx's settings for the site. It must open from a folder, with no server and no network."""

from sphinx.application import Sphinx
from sphinx_immaterial.mermaid_diagrams import MermaidDirective

project = html_title = "mapdevice"
extensions = ["myst_parser", "sphinx_immaterial", "manual.navigation", "manual.sources"]

# The pages are GitHub's Markdown: headings have anchors, and a `mermaid` block is a picture.
myst_heading_anchors = 4
myst_fence_as_directive = ["mermaid"]
highlight_language = "text"
smartquotes = False  # It would turn an option's two hyphens into a dash.

html_theme = "sphinx_immaterial"
html_static_path = ["static"]
html_css_files = ["manual.css"]
html_copy_source = html_show_copyright = html_use_index = False
html_theme_options = {
    "font": False,  # The theme would download its own.
    "globaltoc_collapse": False,  # On a phone, the menu then leads to every page.
    "icon": {"logo": "material/chip"},
    "features": [
        "content.code.copy",
        "navigation.footer",
        "navigation.tabs",
        "navigation.tabs.sticky",
        "search.highlight",
        "toc.follow",
    ],
    "palette": [
        {"media": "(prefers-color-scheme: light)", "scheme": "default", "primary": "indigo"},
        {"media": "(prefers-color-scheme: dark)", "scheme": "slate", "primary": "indigo"},
    ],
}


def setup(app: Sphinx) -> None:
    app.add_directive("mermaid", MermaidDirective)
