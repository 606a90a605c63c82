"""From a theme's colours to the styles that Textual and the panes draw with."""

from typing import Any, cast

from rich.style import Style
from textual.app import App
from textual.color import Color
from textual.theme import Theme

from onnxtop.tui.render.themes import Colors


class ScreenTheme(Theme):
    """A Textual theme that also resolves the style names of `drawing.StyledText`.

    A style name is a role, then any of: `bold`; a strength such as `60%`; `selected`, for the row
    under the cursor; `cursor`, for the part of that row which must stand out even with no colour.
    """

    def __init__(self, name: str, colors: Colors) -> None:
        css = {role: c if c.startswith("#") else f"ansi_{c}" for role, c in colors.items()}
        painted = colors["background"].startswith("#")
        super().__init__(
            name=name,
            primary=css["accent"],
            foreground=css["text"],
            background=css["background"],
            dark=not painted or Color.parse(css["background"]).brightness < 0.5,
            ansi=True,  # or Textual turns the terminal's colours into its own
            variables={f"role-{role}": color for role, color in css.items()}
            | {
                "veil": f"{css['background']} 60%" if painted else "transparent",
                "ansi-background": css["background"],
                "ansi-foreground": css["text"],
            },
        )
        self._colors = colors
        self._styles: dict[str, Style] = {}

    def style(self, style_name: str) -> Style:
        if style_name not in self._styles:
            self._styles[style_name] = self._resolve(*style_name.split())
        return self._styles[style_name]

    def _resolve(self, role: str, *words: str) -> Style:
        color, background = self._colors[role], self._colors["background"]
        for word in words:
            if word.endswith("%") and color.startswith("#") and background.startswith("#"):
                color = Color.parse(background).blend(Color.parse(color), int(word[:-1]) / 100).hex
        selection = self._colors["selection"]
        return Style(
            color=color,
            bgcolor=selection if "selected" in words or "cursor" in words else background,
            bold="bold" in words or "cursor" in words,
            reverse="cursor" in words and selection == background,
        )


def theme_of(app: App[Any]) -> ScreenTheme:
    return cast(ScreenTheme, app.current_theme)
