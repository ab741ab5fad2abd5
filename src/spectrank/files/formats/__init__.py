"""The file formats, each of which gives its rows and writes itself back."""
