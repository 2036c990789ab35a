"""The web editor. It shows what `analysis` says, and changes files through `editing`."""
