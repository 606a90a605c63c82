"""Every key, in one place. The key bar, the palette and the help screen are made from these."""

from textual.binding import Binding

_SHOWN_AS = {"ctrl+p": "^p", "escape": "esc", "left": "←", "right": "→"}


def _key(keys: str, action: str, label: str, meaning: str) -> Binding:
    first = keys.split(",")[0]
    return Binding(keys, action, label, key_display=_SHOWN_AS.get(first, first), tooltip=meaning)


def key_name(binding: Binding) -> str:
    """Textual's name for the first of a binding's keys, such as `question_mark`."""
    return next(iter(Binding.make_bindings([binding]))).key


RUN_KEYS = [
    _key("s", "snapshot", "snapshot", "Save a snapshot: the report and its JSON"),
    _key("p", "next_phase", "phase", "Show the kernels of the next phase or shape"),
    _key("(", "load(-1)", "less", "Lower the load: the request rate, or else the concurrency"),
    _key(")", "load(1)", "more", "Raise the load"),
    _key("b", "pin", "pin", "Pin this moment as the baseline"),
    _key("B", "unpin", "unpin", "Remove the baseline"),
    _key("space", "pause", "pause", "Pause or resume the display; the model runs on"),
    _key("r", "reset", "reset", "Reset the statistics"),
    _key("R", "restart", "restart", "Restart the model in a new runner"),
    _key("o", "options", "options", "Change batch, dims, precision, provider, threads or device"),
    _key("m", "pick_model", "model", "Run another model"),
    _key("]", "turn(1)", "next report", "Go to the next report of the file"),
    _key("[", "turn(-1)", "previous", "Go to the previous report of the file"),
]
PROGRAM_KEYS = [
    _key("c", "capture", "capture", "Save the feeds of the next calls, to replay them"),
    _key("K", "burst", "trace", "Take the kernel times of the next calls on a GPU"),
    _key("L", "page('log')", "output", "The program's output"),
]
PAGE_KEYS = [
    _key("f", "page('findings')", "findings", "Findings and the precision audit"),
    _key("t", "page('timeline')", "timeline", "Timeline of one run"),
    _key("l", "page('roofline')", "roofline", "Roofline plot"),
    _key("M", "page('memory')", "memory", "What fills the memory, and what would fit"),
    _key("h", "page('history')", "history", "The whole run against the clock"),
    _key("d", "page('devices')", "GPUs", "All GPUs of the node"),
    _key("i", "page('info')", "info", "Inputs, set-up and the runner's log"),
    _key("?,f1", "page('help')", "help", "Help: the keys, and what each figure means"),
]
GENERAL_KEYS = [
    _key("T", "pick_theme", "theme", "Choose a theme"),
    _key("e", "export", "export", "Export the screen as an SVG picture"),
    _key("ctrl+p,colon", "palette", "commands", "Search all commands"),
    _key("q", "quit", "quit", "Quit; Ctrl+C too. Ctrl+Z suspends"),
]
TABLE_KEYS = [
    _key("enter", "open", "detail", "Open the row's detail"),
    _key("g", "group", "group", "Group by operator, node, kernel, module or role"),
    _key("/", "filter", "filter", "Filter the rows by name"),
    _key(">", "sort(1)", "sort", "Sort by the next column"),
    _key("<", "sort(-1)", "sort", "Sort by the previous column"),
    _key("-", "reverse", "reverse", "Reverse the order"),
    _key("right", "unfold", "unfold", "Unfold a module"),
    _key("left", "fold", "fold", "Fold a module"),
]
FILTER_KEYS = [
    _key("enter", "", "keep the filter", ""),
    _key("escape", "", "clear it", ""),
]
TIMELINE_KEYS = [
    _key("+,=", "zoom(2)", "zoom in", "Zoom in on the selected bar"),
    _key("-", "zoom(0.5)", "zoom out", "Zoom out"),
    _key("n", "next_gap", "next gap", "Go to the next longest idle gap"),
]
OVERVIEW_KEYS = [_key("enter", "open", "open", "Open the row in the usual panes")]
FINDING_KEYS = [_key("enter", "open", "try", "Restart with the advice, against this run")]
DEVICE_KEYS = [_key("enter", "open", "run here", "Move the run to this GPU")]
ROOFLINE_KEYS = [
    _key("g", "group", "group", "Plot operators or nodes"),
    _key("c", "app.measure_ceilings", "measure ceilings", "Measure the device's ceilings"),
]
MOVE = Binding(
    "down", "", "scroll", key_display="↑↓", tooltip="Move; also j, k, PgUp, PgDn, Home, End"
)
BACK = _key("escape", "back", "back", "Go back")

APP_KEYS = [*RUN_KEYS, *PROGRAM_KEYS, *PAGE_KEYS, *GENERAL_KEYS]
APP_KEYS_BY_ACTION = {binding.action: binding for binding in APP_KEYS}
