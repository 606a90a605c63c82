"""What the commands share: flags that come in, and text that goes out."""
