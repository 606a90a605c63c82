"""The panes that fill the screen when their key is pressed."""
