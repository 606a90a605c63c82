"""Opening the screen on the terminal, and what is said once it has closed."""

from collections.abc import Sequence

from onnxtop.profiler.errors import EXIT_OK, EXIT_RUN_FAILED
from onnxtop.profiler.frame import Frame
from onnxtop.tui.app import OnnxtopApp
from onnxtop.tui.glyphs import detect_glyphs
from onnxtop.tui.output import note
from onnxtop.tui.session import LiveSession, SavedSession, Session


def run_live(session: LiveSession, *, theme: str | None = None, ascii_only: bool = False) -> int:
    """Show a session that its caller has started and will stop. Returns the exit status."""
    status = _run(session, theme, ascii_only)
    latest = session.latest().status
    if latest.state == "failed" and latest.failure:
        note(f"onnxtop: {latest.failure.message}")
        return latest.failure.exit_status
    return status


def show_frames(
    frames: Sequence[Frame],
    *,
    baseline: Frame | None = None,
    theme: str | None = None,
    ascii_only: bool = False,
) -> int:
    """Open one or more saved frames in the panes. Returns the exit status."""
    return _run(SavedSession(frames, baseline), theme, ascii_only)


def _run(session: Session, theme: str | None, ascii_only: bool) -> int:
    app = OnnxtopApp(session, theme=theme, glyphs="ascii" if ascii_only else detect_glyphs())
    app.run()
    for path in session.saved:
        note(f"saved {path}")
    return EXIT_RUN_FAILED if app.return_code else EXIT_OK
