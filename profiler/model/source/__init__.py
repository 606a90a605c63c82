"""Finding, building or downloading the file that MODEL names."""
