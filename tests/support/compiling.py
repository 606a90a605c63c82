"""Compiling C against vendors' headers."""

import subprocess


def gcc(output, *arguments):
    done = subprocess.run(
        ["gcc", "-O1", "-Wall", "-Werror", "-o", output, *arguments], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def check_facts(folder, header, facts, *flags):
    """Fail unless each of `facts`, a constant expression, holds under the header."""
    lines = ["#include <stddef.h>", f"#include <{header}>"]
    lines += [f'_Static_assert({fact}, "");' for fact in facts]
    (folder / "facts.c").write_text("\n".join(lines))
    gcc(folder / "facts.o", "-c", folder / "facts.c", *flags)
