"""Real terminals: a bare pseudo-terminal for its bytes and modes, and tmux for what is seen."""

import contextlib
import os
import re
import shlex
import subprocess
import termios

from tests.support.account import wait_until

FIGURES = "p99"
FIRST_FRAME = "quit"

_CONTROL = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
_MODE = re.compile(rb"\x1b\[\?(\d+)([hl])")
_ON_BY_DEFAULT = {b"7", b"25"}  # wrapping and the cursor


class Pty:
    """A command on a pseudo-terminal. One that is not `controlling` sends it no signals."""

    def __init__(self, account, command, *, controlling=True, typed=b"", **streams):
        self.output = b""
        self._master, self._slave = os.openpty()
        os.set_blocking(self._master, False)
        self.resize(100, 30)
        self._first_modes = termios.tcgetattr(self._slave)
        self.type(typed)
        self.process = subprocess.Popen(
            ["setsid", *(["--ctty"] if controlling else []), *map(str, command)],
            cwd=account.folder,
            env=account.environment,
            **dict.fromkeys(["stdin", "stdout", "stderr"], self._slave) | streams,
        )

    @property
    def text(self):
        return _CONTROL.sub("", self._read().decode(errors="replace"))

    @property
    def last_words(self):
        """The lines that were printed after the screen closed."""
        return self._read().rpartition(b"\x1b[?25h")[2].decode().splitlines()

    def type(self, keys):
        os.write(self._master, keys)

    def resize(self, columns, rows):
        termios.tcsetwinsize(self._master, (rows, columns))

    def stall(self):
        """Accept no output, like a link whose buffers are full."""
        termios.tcflow(self._slave, termios.TCOOFF)

    def unstall(self):
        termios.tcflow(self._slave, termios.TCOON)

    def wait_for(self, text):
        wait_until(lambda: text in self.text, lambda: self.text[-3000:])

    def status(self):
        """The exit status, as a shell gives it."""
        wait_until(lambda: (self._read(), self.process.poll())[1] is not None, lambda: self.text)
        assert "Traceback" not in self.text, self.text
        code = self.process.returncode
        return code if code >= 0 else 128 - code

    def has_first_modes(self):
        return termios.tcgetattr(self._slave) == self._first_modes

    def assert_restored(self):
        assert self.has_first_modes()
        assert os.get_blocking(self._slave)
        for mode, state in dict(_MODE.findall(self._read())).items():
            assert (state == b"h") == (mode in _ON_BY_DEFAULT), f"mode {mode} is left changed"

    def close(self):
        """The terminal vanishes."""
        if self._master is not None:
            os.close(self._master)
            os.close(self._slave)
            self._master = None

    def _read(self):
        with contextlib.suppress(BlockingIOError):
            while self._master is not None:
                self.output += os.read(self._master, 1 << 16)
        return self.output


class Tmux:
    """An interactive shell in a tmux server of its own."""

    def __init__(self, account):
        self._account = account
        shell = "PS1='ready> ' exec bash --norc --noprofile"
        self("-f", "/dev/null", "new-session", "-d", "-x", "120", "-y", "30", shell)
        self.wait_for("ready>")

    def __call__(self, *arguments):
        # Named from the working folder, since the path of a socket must be short.
        command = ["tmux", "-S", "../tmux.socket", *arguments]
        folder, environment = self._account.folder, self._account.environment
        return subprocess.check_output(command, cwd=folder, env=environment, text=True)

    @property
    def screen(self):
        return self("capture-pane", "-p")

    def ask(self, variable):
        return self("display-message", "-p", f"#{{{variable}}}").strip()

    def press(self, *keys):
        self("send-keys", *keys)

    def enter(self, command):
        line = command if isinstance(command, str) else shlex.join(map(str, command))
        self.press("-l", line + "\r")

    def wait_for(self, text):
        wait_until(lambda: text in self.screen, lambda: self.screen)

    def wait_for_shell(self):
        def is_back():
            is_plain = self.ask("alternate_on") == self.ask("mouse_any_flag") == "0"
            return is_plain and self.ask("pane_current_command") == "bash"

        wait_until(is_back, lambda: self.screen)
